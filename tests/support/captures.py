"""Real machines' output, read from $ORCH_DEVICE_CAPTURES. Without it, synthetic look-alikes."""

import os
from pathlib import Path

_V8 = "fp asimd evtstrm crc32 cpuid"
_V8_2 = f"{_V8} atomics fphp asimdhp asimddp"


def synthetic_cpuinfo(parts, model=None, features=_V8_2, implementer=0x41):
    cores = [
        f"processor\t: {number}\nFeatures\t: {features}\n"
        f"CPU implementer\t: {implementer:#x}\nCPU part\t: {part:#05x}\n"
        for number, part in enumerate(parts)
    ]
    return "\n".join([*cores, f"Hardware\t: BCM2835\nModel\t\t: {model}" if model else ""])


def _synthetic_sysctl(chip, cores, fast_cores, per_l2):
    values = {
        "hw.logicalcpu": cores, "hw.memsize": 16 << 30, "hw.pagesize": 16384,
        "hw.nperflevels": 2, "hw.l1dcachesize": 64 << 10, "hw.optional.neon": 1,
        "hw.perflevel0.logicalcpu": fast_cores, "hw.perflevel0.l1dcachesize": 128 << 10,
        "hw.perflevel0.l2cachesize": 16 << 20, "hw.perflevel0.cpusperl2": per_l2,
        "machdep.cpu.brand_string": chip,
    }  # fmt: skip
    return "\n".join(f"{key}: {value}" for key, value in values.items())


_LSCPU = f"CPU(s): 4\nModel name: Cortex-A76\nCPU max MHz: 2400.0000\nFlags: {_V8_2}\n"
_LSCPU_CACHES = (
    "L1d cache: 256 KiB (4 instances)\nL2 cache: 2 MiB (4 instances)\nL3 cache: 2 MiB (1 instance)"
)
_SYNTHETIC = {
    "apple-m2.sysctl.txt": _synthetic_sysctl("Apple M2", 8, 4, 4),
    "apple-m4max.sysctl.txt": _synthetic_sysctl("Apple M4 Max", 16, 12, 6),
    "apple-m5.sysctl.txt": _synthetic_sysctl("Apple M5", 10, 4, 4),
    "pi4.cpuinfo.txt": synthetic_cpuinfo([0xD08] * 4, "Raspberry Pi 4 (synthetic)", _V8),
    "pi5.cpuinfo.txt": synthetic_cpuinfo([0xD0B] * 4, "Raspberry Pi 5 (synthetic)"),
    "pi5-kernel6.1-nocache.lscpu.txt": _LSCPU,
    "pi5-kernel6.6.lscpu.txt": _LSCPU + _LSCPU_CACHES,
    "rk3588.cpuinfo.txt": synthetic_cpuinfo([0xD05] * 4 + [0xD0B] * 4),
}


def capture_names():
    if folder := os.environ.get("ORCH_DEVICE_CAPTURES"):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)) for path in files if path.suffix != ".md"}
    return set(_SYNTHETIC)


def capture(name):
    folder = os.environ.get("ORCH_DEVICE_CAPTURES")
    return Path(folder, name).read_text() if folder else _SYNTHETIC[name]
