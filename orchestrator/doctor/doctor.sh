# What would stop a visit, as lines of key=value. It writes one file, in the work folder, and
# removes it. Expects $workdir, $lock, $launcher, $core and $governor.

export LC_ALL=C

# A noexec mount refuses a script just as it does a binary.
try_workdir() {
    trial=$workdir/.orch-doctor-$$
    if ! said=$({ mkdir -p "$workdir" && echo '#!/bin/sh' >"$trial" && chmod +x "$trial"; } 2>&1); then
        echo "workdir_error=${said##*: }"
    elif ! "$trial"; then
        echo "noexec=1"
    fi
    rm -f "$trial"
    df -Pk "$workdir" | sed -n 's/.* \([0-9][0-9]*\)  *[0-9-][0-9]*%\{0,1\} .*/free_kib=\1/p'
}

# The text is written by conductor/lock.c. macOS has no flock command, so there it alone tells.
try_lock() {
    if [ -L "$lock" ]; then
        echo "lock_error=it is a symbolic link"
    elif [ ! -e "$lock" ]; then
        [ -d "${lock%/*}/" ] && [ -w "${lock%/*}/" ] || echo "lock_error=it cannot be created"
    elif [ ! -r "$lock" ]; then
        echo "lock_error=it cannot be read"
    else
        holder=
        [ ! -f "$lock" ] || { read -r mark process _ && read -r holder; } <"$lock"
        [ "$mark" = orch-device-lock-1 ] && is_alive "$process" || holder=
        if command -v flock >/dev/null; then
            # Between batches a named holder shares the lock with builds.
            [ -n "$holder" ] && mode=-x || mode=-s
            flock "$mode" -n 9 9<"$lock" || echo "lock_holder=${holder:-a process that left no name}"
        elif [ -n "$holder" ]; then
            echo "lock_holder=$holder"
        fi
    fi
}

is_alive() {
    said=$(kill -0 "$1" 2>&1) || case $said in *"not permitted"*) ;; *) false ;; esac
}

try_governor() {
    cpufreq=${ORCH_SYSROOT-}/sys/devices/system/cpu/cpu$core/cpufreq
    read -r offered <"$cpufreq/scaling_available_governors" && echo "governors=$offered"
    [ -w "$cpufreq/scaling_governor" ] || sudo -n -l tee "$cpufreq/scaling_governor" >/dev/null ||
        echo "governor_locked=1"
}

{
    try_workdir
    try_lock
    command -v tar >/dev/null || echo "no_tar=1"
    [ -z "$launcher" ] || (cd "$workdir"; found=$(command -v -- "$launcher") &&
        case $found in */*) [ -f "$found" ] && [ -x "$found" ] ;; esac) || echo "no_launcher=1"
    [ -z "$governor" ] || try_governor
} 2>/dev/null
echo "complete=1"
