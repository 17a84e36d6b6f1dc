# Serves request after request. Each is a line with its mark, then a line of script, then
# any data. Its output lies between two marks on each stream, apart from a login shell's chatter.
# Given: $prefix (of every mark), $seconds (of silence between requests that end it).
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

# From the first request to the last, builds included. -i does nothing in the dark wake that a
# login causes; -s holds then too, but only on mains power.
if command -v caffeinate >/dev/null 2>&1; then
    caffeinate -i -s -w $$ </dev/null >/dev/null 2>&1 &
fi

# A frozen link never closes stdin, so the controller sends newlines between requests too, and
# each is passed on as a signal. One that comes before the trap is set is ignored.
watchdog='trap heard=1 URG
while heard= && sleep "$2"; do [ "$heard" ] || { kill -ALRM "$1"; exit; }; done'
watch() {
    $isolate "$0" -c "$watchdog" "$0" $$ "$seconds" </dev/null >/dev/null 3<&- 4>&- &
}
# The first signal is for a process that has yet to make its group.
trap 'exec 2>/dev/null; kill -KILL $!; sweep $!' EXIT
trap 'exit 75' ALRM

exec 3<&0 4>&2 2>/dev/null
watch
while read -r mark; do
    kill -URG $!
    case $mark in "$prefix"*) ;; *) continue ;; esac
    echo "$mark" >&4
    echo "$mark"
    # Once its script has arrived, a request keeps its own time.
    request="read -r line || line='exit 1'; { kill -KILL $!; kill -KILL -$!; } 2>/dev/null"
    # A background command's stdin would be /dev/null.
    $isolate "$0" -c "$request"'; eval "$line"' <&3 2>&4 3<&- 4>&- &
    wait $!
    ending=$?
    sweep $!
    echo "$mark" >&4
    echo "$mark$ending"
    watch
done
