# Runs the script in the next lines of stdin, in a process group of its own:
# under dropbear the inherited group includes the connection.
# Given: $lines.

# bash can crash on `exec 3<&0` while stdin is its source of commands, so `head` reads them.
load="eval \"\$(head -n $lines || echo exit 127)\""
if command -v setsid >/dev/null 2>&1; then
    setsid /bin/sh -c "$load"
else
    # macOS has no setsid, but its sh does job control without a terminal.
    set -m 2>/dev/null
    /bin/sh -c "$load"
fi
