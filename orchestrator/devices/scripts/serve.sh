# Serves request after request. Each is a line with its mark, then a line for $bootstrap, then
# any data. Its output lies between two marks on each stream, apart from a login shell's chatter.
# Given: $prefix (of every mark), $bootstrap.
#
# `head` reads ahead on macOS and BusyBox, so nothing but newlines follows a request's data until
# it has answered. What a request leaves unread is skipped here.

# Each gets a process group of its own: under dropbear the inherited one includes the connection.
# macOS has no setsid, but its sh does job control without a terminal.
isolate=setsid
command -v setsid >/dev/null 2>&1 || { isolate=; set -m 2>/dev/null; }

# Ends what a request left running. With neither, that is in this shell's group.
sweep() {
    case $isolate$- in
        setsid* | *m*) kill -KILL "-$1" ;;
        *) trap '' TERM; kill -TERM "-$$"; trap - TERM ;;
    esac
}

while read -r mark; do
    case $mark in "$prefix"*) ;; *) continue ;; esac
    echo "$mark" >&4
    echo "$mark"
    # A background command's stdin would be /dev/null.
    $isolate "$0" -c "$bootstrap" <&3 2>&4 3<&- 4>&- &
    wait $!
    ending=$?
    sweep $!
    echo "$mark" >&4
    echo "$mark$ending"
done 3<&0 4>&2 2>/dev/null
