# Sets the cpufreq governor, and puts the old one back when standard input ends.
# usage: governor.sh GOVERNOR CORE      a CORE of -1 stands for all
# Prints one line: empty if all is well, else the problem.

trap '' HUP INT TERM PIPE
wanted=$1
cores=$2
[ "$cores" -ge 0 ] || cores='[0-9]*'
cpus=${ORCH_SYSROOT-}/sys/devices/system/cpu

set_governor() {
    echo "$1" >"$2" || echo "$1" | sudo -n tee "$2" >/dev/null
}

problem="the device has no cpufreq governors"
set --
for file in "$cpus"/cpu$cores/cpufreq/scaling_governor; do
    read -r old <"$file" || continue
    problem=
    [ "$old" = "$wanted" ] && continue
    set -- "$@" "$old" "$file"
    set_governor "$wanted" "$file" && continue
    problem="it takes root, or sudo with no password"
    read -r offered <"${file%/*}/scaling_available_governors" &&
        case " $offered " in *" $wanted "*) ;; *) problem="the device offers only $offered" ;; esac
    break
done
echo "$problem"

while read -r _; do :; done
while [ $# -gt 0 ]; do
    set_governor "$1" "$2"
    shift 2
done
