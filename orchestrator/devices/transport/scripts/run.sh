# Runs a script, and ends all that it started when stdin closes or the time is up.
# Given: $script, $seconds.
end() {
    # Without setsid or job control, the group is that of the parent, if of either.
    kill -KILL "-$$" || kill -KILL "-$PPID" || kill -KILL "$job"
}

# A background command's stdin would be /dev/null.
exec 3<&0
/bin/sh -c "$script" </dev/null 3<&- &
job=$!
{ read -r _ <&3; end; } >/dev/null 2>&1 &
# A frozen link never closes stdin.
{ sleep "$seconds" && end; } >/dev/null 2>&1 3<&- &
wait "$job" 2>/dev/null
