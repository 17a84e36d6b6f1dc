"""Each contender is a whole process that probes 8 devices, uploads the same files into empty
folders, makes the same launches and fetches their output. Builds and ceilings are cached.

The time is taken at the proxies, from the first connection to the last byte of an answer, so no
side is charged for its interpreter, imports or printing. The time that the launches take with no
network is measured apart, and taken off every side. Whole processes are shown too, with no target.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.scale.fleet.contenders import contenders
from benchmarks.scale.fleet.lab import Lab
from benchmarks.support.command import output_of
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, report, zero_count
from tests.support.ssh.sshd import Sshd

DEVICES, TRIALS = sized((8, 7), tiny=(2, 1))
FEW, MANY = sized((10, 100), tiny=(1, 2))
SIZES = sized("8,64", tiny="1024")
FAR_TRIALS = 3
"""Enough for the peers whose ratios are far from their targets."""
HEAVY = {"fabric", "paramiko", "numpy", "onnx", "matplotlib"}


def main() -> bool:
    with TemporaryDirectory(prefix="orch-fleet-") as name:
        folder = Path(name)
        os.environ |= {"ORCH_CALIBRATION": "quick", "ORCH_LOCK": str(folder / "builds.lock")}
        with Sshd(folder, environment={"TMPDIR": name}, options=["MaxStartups 200"]) as server:
            lab = Lab(folder, server, MANY)
            verdicts = [
                report("One visit", "", [*visits(lab), help_imports()]),
                report(f"{DEVICES} devices at 20 ms round-trip time", "peer", races(lab)),
                report(f"The controller with {MANY} devices", f"with {FEW}", growth(lab)),
            ]
    return all(verdicts)


def visits(lab: Lab) -> list[Figure]:
    figures = []
    for label, options in (
        ("1 case", ["--variant=opt0_llc0"]),
        ("14 cases", [f"--param=N={SIZES}"]),
    ):
        with lab.linked(1, rtt_s=0.05) as (link,):
            output_of(lab.orch(*options))
            trips = link.round_trips
        figures.append(Figure(f"round trips, {label}", str(trips), "", "", "≤ 15", trips <= 15))
    with lab.linked(1, rtt_s=0):
        held = []
        for _ in range(2):
            output_of(lab.orch())
            held.append({(p, p.stat().st_ino) for p in lab.workdir("d0").iterdir()})
    again = len(held[1] - held[0])
    name = f"of {len(held[0])} files, uploaded again"
    return [*figures, zero_count(name, again)]


def help_imports() -> Figure:
    command = [sys.executable, "-X", "importtime", "-m", "orchestrator", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    count = len(HEAVY & {line.rpartition("|")[2].strip() for line in log.splitlines()})
    return zero_count("heavy packages that --help imports", count)


def races(lab: Lab) -> list[Figure]:
    field = contenders(lab, DEVICES)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in field}
    bare_s = []
    for trial in range(TRIALS):
        bare_s.append(lab.sampling_s(DEVICES))
        for name, contender in field.items():
            if trial < FAR_TRIALS or name in ("orch", "Fabric"):
                times[name].append(lab.race(contender, DEVICES, rtt_s=0.02))
    sampling_s = median(bare_s)
    outside = {name: median(t[0] for t in each) - sampling_s for name, each in times.items()}
    whole = {name: median(t[1] for t in each) for name, each in times.items()}
    figures = []
    for peer in list(field)[1:]:
        ratio = outside["orch"] / outside[peer]
        goal = ("≤ 0.33×", ratio <= 1 / 3) if peer == "Fabric" else ("< 1×", ratio < 1)
        figures.append(_pair(f"outside sampling: {peer}", outside["orch"], outside[peer], *goal))
    figures.append(Figure("sampling, taken off each side", f"{sampling_s:.2f} s", "", ""))
    return figures + [
        _pair(f"whole process: {peer}", whole["orch"], whole[peer]) for peer in list(field)[1:]
    ]


def growth(lab: Lab) -> list[Figure]:
    (few_s, few_mb), (many_s, many_mb) = lab.usage(FEW), lab.usage(MANY)
    memory, ratio = (f"{many_mb:.0f} MB", f"{few_mb:.0f} MB"), many_mb / few_mb
    met = ratio <= 10 and many_mb < 400
    return [
        _pair("CPU time, with its children", many_s, few_s, "≤ 10×", many_s <= 10 * few_s),
        Figure("peak memory", *memory, f"{ratio:.2f}×", "≤ 10×, < 400 MB", met),
    ]


def _pair(name: str, ours: float, peer: float, target: str = "", met: bool | None = None) -> Figure:
    return Figure(name, f"{ours:.2f} s", f"{peer:.2f} s", f"{ours / peer:.2f}×", target, met)


if __name__ == "__main__":
    sys.exit(not main())
