"""Our one-core ceilings beside likwid-bench's, taken in alternation on the same core.

Each side keeps its best of the rounds.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.support.size import calibrate_in_full, sized
from benchmarks.support.targets import Figure, report
from orchestrator.ceilings.answers import ceilings_from, probe_commands
from orchestrator.ceilings.calibrate import build_probes
from orchestrator.ceilings.roofs import FADE
from orchestrator.devices.targets import this_machine
from orchestrator.display import units
from orchestrator.schema.build import Target
from orchestrator.schema.inventory import DeviceFacts
from orchestrator.schema.roofline import Ceilings

ROUNDS = sized(3, tiny=1)
TARGET = 0.9
PEER_SECONDS = sized(0.3, tiny=0.01)
PEAK = "FP32 peak"

# likwid-bench's kernels for the peak and for reads, by the CPU feature that they need.
PEER_KERNELS = {
    "avx512f": ("peakflops_sp_avx512_fma", "load_avx512"),
    "fma": ("peakflops_sp_avx_fma", "load_avx"),
    "sse2": ("peakflops_sp_sse", "load_sse"),
}


def main() -> bool:
    facts = this_machine()
    kernels = next((k for need, k in PEER_KERNELS.items() if need in facts.cpu_features), None)
    if not (kernels and shutil.which("likwid-bench")):
        print("Cannot compare: this needs x86-64 Linux and likwid-bench (Debian's likwid).")
        return False
    calibrate_in_full()
    probes = build_probes(Target(os="linux", arch="x86_64", libc=facts.libc))

    best: dict[str, tuple[float, float]] = {}
    for _ in range(ROUNDS):
        for name, pair in _one_round(probes, facts, *kernels).items():
            earlier = best.get(name, pair)
            best[name] = max(earlier[0], pair[0]), max(earlier[1], pair[1])

    figures = []
    for name, (ours, peer) in best.items():
        rates = (units.rate(rate, "MAC" if name == PEAK else "B") for rate in (ours, peer))
        ratio, target = units.ratio(ours / peer), f"≥ {TARGET:.2f}×"
        figures.append(Figure(name, *rates, ratio, target, ours >= TARGET * peer))
    title = f"Ceilings of one core of {facts.cpu_name}, against {' and '.join(kernels)}"
    return report(title, "likwid-bench", figures)


def _one_round(
    probes: Path, facts: DeviceFacts, peak_kernel: str, read_kernel: str
) -> dict[str, tuple[float, float]]:
    (command,) = probe_commands(facts, all_cores=False)
    # likwid-bench takes the first core that it may use.
    core = str(min(os.sched_getaffinity(0)))
    (ceilings,) = ceilings_from([_output("taskset", "-c", core, str(probes), *command)], facts)
    sizes = _peer_sizes(ceilings, memory_bytes=int(command[2]))

    peak = ceilings.peak_macs_per_s["f32"].value
    # The peer's peak kernels do about 15 MACs for each 4 bytes that they load.
    flops = _likwid(peak_kernel, sizes["L1"], peak / 3.75, "MFlops/s")
    pairs = {PEAK: (peak, flops / 2)}
    for level in ceilings.levels:
        if level.name in sizes:
            ours = level.bytes_per_s["read"].value
            peer = _likwid(read_kernel, sizes[level.name], ours, "MByte/s")
            pairs[f"{level.name} read"] = ours, peer
    return pairs


def _peer_sizes(ceilings: Ceilings, memory_bytes: int) -> dict[str, int]:
    l1_bytes = ceilings.levels[0].size_bytes or 0
    return {"L1": l1_bytes // 2, "L2": FADE * l1_bytes, "DRAM": memory_bytes}


def _likwid(kernel: str, size_bytes: int, expected_bytes_per_s: float, line: str) -> float:
    passes = max(10, round(PEER_SECONDS * expected_bytes_per_s / size_bytes))
    text = _output("likwid-bench", "-t", kernel, "-w", f"N:{size_bytes}B:1", "-i", str(passes))
    return 1e6 * float(re.findall(rf"^{line}:\s+(\S+)", text, re.MULTILINE)[0])


def _output(*words: str) -> str:
    return subprocess.run(words, capture_output=True, text=True, check=True, timeout=60).stdout


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
