"""How `orch history` and the page grow with the number of stored runs, which are synthetic.

Time is the command's CPU time, and memory its peak resident size. Cold is with no summary cached.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.support.command import ORCH, Usage, usage_of
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, report
from orchestrator.results.store.folder import CASES, DEVICES, INFO, RunFolder
from tests.support import synthetic

MOST_RATIO = 12
MOST_MEGABYTES = 500
_VARIANTS = ("opt0_llc0", "opt0_llc3", "opt3_llc0", "opt3_llc3", "opt3_novec")
_DEVICES, _KERNELS, _DRAWS = sized((2, 5, 12), tiny=(1, 1, 2))


def main(runs: int, rounds: int) -> bool:
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        few, many = Path(scratch, "few"), Path(scratch, "many")
        folders = _store_runs(many, runs, rounds)
        few.mkdir()
        for folder in folders[-(runs // 10) :]:
            (few / folder.name).symlink_to(folder)
        for name, command in {
            "history": ["history"],
            "page": ["report", "--html", "p.html"],
        }.items():
            shutil.rmtree(Path(scratch, "cache"), ignore_errors=True)
            for state in ("cold", "warm"):
                costs = (_cost(command, results) for results in (many, few))
                figures += _figures(f"{name}, {state}", *costs)
    title = f"History and the page: {runs:,} synthetic runs of 50 cases, {rounds} rounds each"
    return report(title, f"with {runs // 10:,} runs", figures)


def _store_runs(results: Path, runs: int, rounds: int) -> list[Path]:
    """Each night draws every case from a few made beforehand. Every fifth case has one step."""
    cases = [
        {"device": f"board{device}", "kernel": f"kernel{kernel}", "variant": variant}
        for device in range(_DEVICES)
        for kernel in range(_KERNELS)
        for variant in _VARIANTS
    ]
    draw = random.Random(0)

    def nights(case: dict[str, str], ns: float) -> list[bytes]:
        build = synthetic.build(object_sha256=synthetic.digest(f"{case} {ns}"))
        times = (ns * draw.lognormvariate(0, 0.015) for _ in range(_DRAWS))
        made = (synthetic.result(t, rounds=rounds, noise=0.02, build=build, **case) for t in times)
        return [result.model_dump_json().encode() for result in made]

    pools = [(nights(case, 200), nights(case, 220)) for case in cases]
    model = synthetic.run([synthetic.result(**case) for case in cases])
    names = [RunFolder(results).case_path(case).name for case in model.info.planned]
    folders = []
    for night in range(runs):
        info = synthetic.run([], day=night, planned=model.info.planned).info
        files = {INFO: info.model_dump_json().encode()}
        for name, record in model.devices.items():
            files[f"{DEVICES}/{name}.json"] = record.model_dump_json().encode()
        for number, (name, pool) in enumerate(zip(names, pools, strict=True)):
            files[f"{CASES}/{name}"] = draw.choice(pool[number % 5 == 0 and night > 0.95 * runs])
        folders.append(results / info.run_id)
        # The store would wait for the disk after each of these files.
        for part in (DEVICES, CASES):
            (folders[-1] / part).mkdir(parents=True)
        for name, content in files.items():
            (folders[-1] / name).write_bytes(content)
    return folders


def _cost(command: list[str], results: Path) -> Usage:
    environment = {**os.environ, "ORCH_CACHE_DIR": str(results.parent / "cache")}
    return usage_of([*ORCH, *command, "--results", results], cwd=results.parent, env=environment)


def _figures(name: str, many: Usage, few: Usage) -> list[Figure]:
    ratio = many.cpu_s / few.cpu_s
    times = f"{many.cpu_s:.1f} s", f"{few.cpu_s:.1f} s", f"{ratio:.1f}×"
    sizes = f"{many.megabytes:.0f} MB", f"{few.megabytes:.0f} MB", ""
    return [
        Figure(f"{name}: CPU time", *times, f"≤ {MOST_RATIO}×", ratio <= MOST_RATIO),
        Figure(
            f"{name}: memory", *sizes, f"< {MOST_MEGABYTES} MB", many.megabytes < MOST_MEGABYTES
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=sized(3650, tiny=20), help="set against a tenth as many"
    )
    parser.add_argument("--rounds", type=int, default=10, help="launches in each stored case")
    sys.exit(not main(**vars(parser.parse_args())))
