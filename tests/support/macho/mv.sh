# mv on the made-up Mac. A Mach-O file goes to $root, and a script that emulates it moves instead.
# Given: $root, and the real $mv and $od.
for file; do
    [ -f "$file" ] && [ "$("$od" -An -N4 -tx1 "$file")" = " cf fa ed fe" ] || continue
    "$mv" "$file" "$root/"
    printf '#!/bin/sh\nexec run-macho "$ORCH_SYSROOT/${0##*/}" "$0" "$@"\n' >"$file"
    chmod +x "$file"
done
exec "$mv" "$@"
