"""Whether a first calibration beside a busy neighbour leaves roofs that a quiet run beats."""

import os
import secrets
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.neighbours import STEADY, neighbours
from benchmarks.targets import Figure, report
from orchestrator.ceilings.answers import KIB, MIB
from orchestrator.ceilings.calibrate import calibrate
from orchestrator.ceilings.roofs import ROOF_LIMIT
from orchestrator.devices.targets import this_machine
from orchestrator.display import units
from orchestrator.results.rows import rows_of
from orchestrator.runner.run import run
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request

KERNELS = Path(__file__).parent / "kernels"
BYTES_AN_ELEMENT = {"copy": 8, "scale": 8, "triad": 12}
LEAST_BYTES, MOST_BYTES, SIZES = 4 * KIB, 512 * MIB, 12


def main() -> bool:
    os.environ.pop("ORCH_CALIBRATION", None)
    facts = this_machine()
    # On the other cores alone, it takes memory's bandwidth but none of the probes' time.
    others = os.sched_getaffinity(0) - {facts.fast_cores[-1]}
    figures = [*_highest("every core", None), *_highest("the other cores", others)]
    return report(f"After a disturbed calibration on {facts.cpu_name}", "roof", figures)


def _highest(place: str, cores: set[int] | None) -> list[Figure]:
    figures = []
    with TemporaryDirectory() as scratch:
        hosts = Path(scratch) / "lab.yaml"
        # Nothing is remembered under a new name.
        hosts.write_text(f"devices: {{new-{secrets.token_hex(4)}: {{transport: local}}}}\n")
        request = Request(hosts=str(hosts), variants=("opt3_llc3",), results=Path(scratch))
        with neighbours(STEADY, cores):
            calibrate(request, ignore, anew=False)
        for kernel, element_bytes in BYTES_AN_ELEMENT.items():
            steps = ((MOST_BYTES / LEAST_BYTES) ** (step / (SIZES - 1)) for step in range(SIZES))
            lengths = tuple(round(LEAST_BYTES * step / element_bytes / 64) * 64 for step in steps)
            sweep = {"kernels": (str(KERNELS / kernel),), "params": {"N": lengths}}
            rows = rows_of([run(request.model_copy(update=sweep))])
            assert all(row.roofline for row in rows), [row.message for row in rows]
            row = max(rows, key=lambda row: row.roofline.efficiency)
            share = row.roofline.efficiency
            name = f"busy on {place}: {kernel}, highest at {units.size(row.working_set_bytes)}"
            times = map(units.duration, (row.median_ns, row.roofline.predicted_ns))
            target = f"≤ {ROOF_LIMIT:.0%}"
            figures.append(Figure(name, *times, f"{share:.1%}", target, share <= ROOF_LIMIT))
    return figures


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
