# Stands before every executable on the made-up board: notes what it meets, and waits while the
# file `hold` exists.
cat "$root/sys/devices/system/cpu/cpu"*/cpufreq/scaling_governor >>"$root/governors-seen"
grep Cpus_allowed_list /proc/self/status >"$root/affinity"
cat "$root/sys/class/thermal/thermal_zone0/temp" >>"$root/temperatures-seen"
case " $* " in *" --check "*) ;; *" --token "*) echo >>"$root/rounds" ;; esac
echo "$PPID" >"$root/conductor.new" && mv "$root/conductor.new" "$root/conductor"
while [ -e "$root/hold" ]; do sleep 0.02; done
exec "$@"
