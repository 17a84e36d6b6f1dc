# Starts a shell that reads its script from stdin, in a process group of its own:
# under dropbear the inherited group includes the connection.
if command -v setsid >/dev/null 2>&1; then
    setsid /bin/sh
else
    # macOS has no setsid, but its sh does job control without a terminal.
    set -m 2>/dev/null
    /bin/sh
fi
