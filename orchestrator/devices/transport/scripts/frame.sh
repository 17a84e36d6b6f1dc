# Runs `body` between two marks on each stream, which set it apart from what a login shell prints.
# Given: $mark, body().
echo "$mark"
echo "$mark" >&2
body
echo "$mark$?"
echo "$mark" >&2
