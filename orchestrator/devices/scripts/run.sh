# Runs a script, and ends all that it started when stdin closes or the time is up.
# Given: $script, $seconds.
end() {
    # Without setsid or job control, the group is that of the parent, if of either.
    kill -KILL "-$$" || kill -KILL "-$PPID" || kill -KILL "$job"
}

exec 3<&0
(eval "$script") </dev/null 3<&- &
job=$!
{ while read -r _; do :; done; end; } <&3 >/dev/null 2>&1 &
reader=$!
# A frozen link never closes stdin.
{ sleep "$seconds" && end; } >/dev/null 2>&1 3<&- &
exec 2>/dev/null
wait "$job"
ending=$?
# The reader must be gone before the next request arrives.
kill -KILL "$reader" $!
wait "$reader"
exit "$ending"
