"""A made-up device: a folder that stands in for /sys and /proc, and stand-in commands.

Whatever is not read from a capture is synthetic.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

CPUS = "sys/devices/system/cpu"
REPOSITORY = Path(__file__).parents[2]
# Of what macOS has, all that orch may use. It has no flock, timeout, setsid or taskset.
MACOS_COMMANDS = "cat chmod df find grep head ls mkdir rm sed sh shasum sleep tar touch"


class Board:
    def __init__(self, folder, *, path=None):
        """`path` follows the stand-ins on $PATH. By default it is this machine's."""
        self.root, self.bin = Path(folder) / "root", Path(folder) / "bin"
        self.root.mkdir(parents=True)
        self.bin.mkdir()
        rest = os.environ["PATH"] if path is None else path
        self.path = os.pathsep.join(filter(None, (str(self.bin), rest)))
        self.environment = {"ORCH_SYSROOT": str(self.root), "PATH": self.path}

    def write(self, name, text):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
        return file

    def read(self, name):
        return (self.root / name).read_text().strip()

    def command(self, name, script):
        """The script finds the board's files under $root."""
        program = self.bin / name
        program.unlink(missing_ok=True)
        program.write_text(f"#!/bin/sh\nroot={shlex.quote(str(self.root))}\n{script}\n")
        program.chmod(0o755)
        return program

    def answers(self, name, by_arguments):
        """A command that knows these arguments, and fails on any other."""
        cases = (
            f"{shlex.quote(words)}) printf '%s\\n' {shlex.quote(answer)} ;;"
            for words, answer in by_arguments.items()
        )
        return self.command(name, "\n".join(['case "$*" in', *cases, "*) exit 1 ;;", "esac"]))

    def uname(self, system, machine):
        self.answers("uname", {"-snrm": f"{system} synthetic 0.0 {machine}"})

    def for_each_core(self, name, text, cores=None):
        for core in range(os.cpu_count()) if cores is None else cores:
            self.write(f"{CPUS}/cpu{core}/{name}", text)

    def governors(self):
        files = self.root.glob(f"{CPUS}/cpu*/cpufreq/scaling_governor")
        return {file.read_text().strip() for file in files}


def arm_board(folder, cpuinfo, *, lscpu=None, bits=64, path=None):
    """For probing only: it cannot run what is built for it."""
    board = Board(folder, path=path)
    board.uname("Linux", "aarch64")
    glibc = {"LONG_BIT": str(bits), "PAGESIZE": "16384", "GNU_LIBC_VERSION": "glibc 2.36"}
    board.answers("getconf", glibc)
    board.answers("lscpu", {"": lscpu} if lscpu else {})
    board.write("lib/ld-linux-aarch64.so.1", "")
    board.write("proc/cpuinfo", cpuinfo)
    board.write("proc/loadavg", "0.10 0.10 0.10 1/100 100")
    return board


def this_cpu_board(folder):
    """This machine's CPU, so that kernels run, under sensors that a test sets."""
    board = Board(folder)
    for name in ("cpuinfo", "meminfo", "self/status"):
        board.write(f"proc/{name}", Path("/proc", name).read_text())
    for name in ("lib", "lib64"):
        (board.root / name).symlink_to(f"/{name}")
    board.write("proc/loadavg", "0.25 0.10 0.10 1/100 100")
    board.write("sys/class/thermal/thermal_zone0/temp", 45000)
    board.for_each_core("cpufreq/scaling_cur_freq", 2400000)
    board.for_each_core("cpufreq/scaling_governor", "performance")
    board.for_each_core("cpufreq/scaling_available_governors", "ondemand performance ")
    board.answers("vcgencmd", {"get_throttled": "throttled=0x0"})
    board.answers("sudo", {})
    return board


def android_board(folder, serial):
    """This machine's CPU, with getprop and dumpsys. A test sets what those say in its files."""
    board = Board(folder)
    for name in ("cpuinfo", "meminfo", "self/status"):
        board.write(f"proc/{name}", Path("/proc", name).read_text())
    properties = {"ro.build.version.release": "15", "ro.product.model": "Synthetic Phone"}
    board.answers("getprop", {**properties, "ro.serialno": serial})
    board.answers("settings", {"get global low_power": "0"})
    board.command("dumpsys", 'cat "$root/$1"')
    set_phone(board)
    return board


def set_phone(board, *, status=0, cpu_c=41.5, level=80, usb=True):
    """In the words of Android's BatteryService and ThermalManagerService."""

    def sensor(value, kind, name):
        return f"\tTemperature{{mValue={value}, mType={kind}, mName={name}, mStatus=0}}"

    thermal = [
        "IsStatusOverride: false",
        f"Thermal Status: {status}",
        "Cached temperatures:",
        sensor(95.0, 0, "CPU7"),
        "HAL Ready: true",
        "Current temperatures from HAL:",
        *(sensor(30.2, 0, "CPU0"), sensor(cpu_c, 0, "CPU7"), sensor(88.0, 1, "GPU")),
    ]
    board.write("thermalservice", "\n".join(thermal))
    battery = [
        "Current Battery Service state:",
        "AC powered: false",
        f"USB powered: {str(usb).lower()}",
        "Wireless powered: false",
        f"level: {level}",
        "temperature: 291",
    ]
    board.write("battery", "\n  ".join(battery))


def mac(folder, sysctl, *, on_battery=False, low_power=False, thermal_pressure=0):
    """Its `mv` puts a script that starts macho/run.py in the place of each Mach-O upload."""
    board = Board(folder, path="")
    for name in MACOS_COMMANDS.split():
        (board.bin / name).symlink_to(shutil.which(name))
    board.uname("Darwin", "arm64")
    by_name = {"hw.model": "hw.model: Synthetic1,1", "-n vm.loadavg": "{ 1.25 1.50 1.75 }"}
    board.answers("sysctl", {"-a": sysctl, **by_name})
    source = "Battery Power" if on_battery else "AC Power"
    settings = f"Currently in use:\n standby              1\n lowpowermode         {low_power:d}"
    board.answers("pmset", {"-g": settings, "-g batt": f"Now drawing from '{source}'"})
    key = "com.apple.system.thermalpressurelevel"
    board.answers("notifyutil", {f"-g {key}": f"{key} {thermal_pressure}"})
    board.command("caffeinate", 'echo "$*" >>"$root/caffeinate"')
    python = shlex.join([sys.executable, "-m", "tests.support.macho.run"])
    board.command("run-macho", f'PYTHONPATH={shlex.quote(str(REPOSITORY))} exec {python} "$@"')
    real = {name: shutil.which(name) for name in ("mv", "od")}
    script = Path(__file__).parent.joinpath("macho/mv.sh").read_text()
    board.command("mv", f"mv={real['mv']} od={real['od']}\n{script}")
    return board
