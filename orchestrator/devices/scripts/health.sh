# One reading of the device's health, as lines of key=value. What is unknown is left out.
# usage: health.sh CORE PREVIOUS_THROTTLE_FLAGS
# It runs between rounds, so on Linux it starts no program but vcgencmd, or Android's own.
# ORCH_SYSROOT stands in for / where a test has laid out another machine's /sys and /proc.

exec 2>/dev/null
PATH=$PATH:/usr/sbin:/sbin:/opt/vc/bin
root=${ORCH_SYSROOT-}
core=$1
[ "$core" -ge 0 ] || core=0

show_file() {
    read -r value rest <"$2"
    [ -z "$value" ] || echo "$1=$value"
    value=
}

linux_temperature() {
    hottest=
    for zone in "$root"/sys/class/thermal/thermal_zone*/temp; do
        read -r temp <"$zone" && [ "$temp" -gt "${hottest:-0}" ] && hottest=$temp
    done
    [ -z "$hottest" ] || echo "temp_mc=$hottest"
}

# Bits 0 to 3 say what is so now, and bits 16 to 19 what has been so since boot. Only a history
# bit that was clear at the previous reading says something about the rounds in between.
raspberry_pi_throttling() {
    command -v vcgencmd >/dev/null && answer=$(vcgencmd get_throttled) || return
    case $answer in throttled=0x*[!0-9a-fA-F]* | throttled=0x) return ;; throttled=0x*) ;; *) return ;; esac
    flags=$((${answer#throttled=}))
    echo "throttle_flags=$flags"
    active=$(((flags | (flags & ~${1:-$flags}) >> 16) & 15))
    if [ $((active & 1)) -ne 0 ]; then
        echo "spoiled=undervoltage"
    elif [ "$active" -ne 0 ]; then
        echo "spoiled=throttled"
    fi
}

# The kernel sees a Pi's undervoltage in the last two seconds even once the history bit is set,
# and needs no group for it.
undervoltage_alarm() {
    for sensor in "$root"/sys/class/hwmon/hwmon*; do
        read -r name <"$sensor/name" && [ "$name" = rpi_volt ] &&
            read -r alarm <"$sensor/in0_lcrit_alarm" || continue
        echo "undervoltage=$alarm"
        [ "$alarm" = 0 ] || echo "spoiled=undervoltage"
    done
}

# Other boards are throttled by the kernel, through a cooling device for each cluster. On older
# kernels its name does not say which cluster.
kernel_throttling() {
    read -r cluster <"$cpufreq/related_cpus"
    for cooler in "$root"/sys/class/thermal/cooling_device*; do
        read -r type <"$cooler/type" || continue
        case $type in
            cpufreq-cpu*) case " $cluster " in *" ${type#cpufreq-cpu} "*) ;; *) continue ;; esac ;;
            thermal-cpufreq-*) ;;
            *) continue ;;
        esac
        read -r state <"$cooler/cur_state" && [ "$state" -gt 0 ] && echo "spoiled=throttled" && break
    done
}

# A phone's thermal zones also report volts and amps, and its shell may not read them, so the
# system's services are asked. Sensors of type 0 are the CPU's, and the cached ones come first.
android_state() {
    dumpsys thermalservice | {
        hottest=
        while read -r line; do
            case $line in
                "Thermal Status: "[01]) echo "thermal_pressure=${line##* }" ;;
                "Thermal Status: "[2-6]) echo "thermal_pressure=${line##* }" && echo "spoiled=thermal pressure" ;;
                "Current temperatures from HAL:") hottest= ;;
                "Temperature{mValue="[0-9]*", mType=0,"*)
                    temp=${line#*=} && temp=${temp%%[.,]*}
                    [ "$temp" -gt "${hottest:-0}" ] && hottest=$temp ;;
            esac
        done
        [ -z "$hottest" ] || echo "temp_mc=${hottest}000"
    }
    dumpsys battery | {
        on_battery=
        while read -r line; do
            case $line in
                *" powered: true") on_battery=0 ;;
                *" powered: false") on_battery=${on_battery:-1} ;;
                "level: "*) echo "battery_percent=${line##* }" ;;
                "temperature: "*) echo "battery_temp_dc=${line##* }" ;;
            esac
        done
        [ -z "$on_battery" ] || echo "on_battery=$on_battery"
    }
    case $(settings get global low_power) in 0) echo "power_mode=0" ;; 1) echo "power_mode=1" ;; esac
}

macos_state() {
    set -- $(sysctl -n vm.loadavg)
    [ -z "${2-}" ] || echo "load=$2"
    pmset -g | while read -r key value rest; do
        case $key in lowpowermode | powermode) echo "power_mode=$value" ;; esac
    done
    case $(pmset -g batt) in
        *"Battery Power"*) echo "on_battery=1" ;;
        *"AC Power"*) echo "on_battery=0" ;;
    esac
    # `pmset -g therm` can stay silent while the chip throttles; this key does not.
    set -- $(notifyutil -g com.apple.system.thermalpressurelevel)
    case ${2-} in
        0 | 1) echo "thermal_pressure=$2" ;;
        [2-9]) echo "thermal_pressure=$2" && echo "spoiled=thermal pressure" ;;
    esac
}

if [ -r "$root/proc/loadavg" ] || command -v getprop >/dev/null; then
    cpufreq=$root/sys/devices/system/cpu/cpu$core/cpufreq
    show_file clock_khz "$cpufreq/scaling_cur_freq"
    show_file governor "$cpufreq/scaling_governor"
    show_file load "$root/proc/loadavg"
    if command -v getprop >/dev/null; then android_state; else linux_temperature; fi
    undervoltage_alarm
    raspberry_pi_throttling "${2-}"
    kernel_throttling
else
    macos_state
fi
exit 0
