"""A kind of benchmark that is no kernel goes through a run by supplying `Benchmark` alone."""

import json

from orchestrator.devices.jobs import Contender, Outcome, Sampling
from orchestrator.kinds.benchmark import Benchmark, Built, Recipe
from orchestrator.results.rows import rows_of
from orchestrator.runner.plan import Plan
from orchestrator.runner.run import run_plan
from orchestrator.schema.errors import BuildError
from orchestrator.schema.events import ignore
from orchestrator.schema.inventory import THIS_MACHINE
from orchestrator.schema.request import Request
from orchestrator.schema.results import Launch
from orchestrator.schema.variant import STANDARD_VARIANTS
from tests.support import synthetic

SCRIPT = """#!/bin/sh
echo '{"format_version":1,"calls":1,"batch_ns":['$(cat synthetic-time-$1)']}'
"""


def read(record, token):
    batch_ns = tuple(json.loads(record)["batch_ns"])
    return Outcome("ok", launches=(Launch(round=0, calls=1, batch_ns=batch_ns),))


def test_its_files_arguments_and_reader_are_used(tmp_path):
    (script := tmp_path / "script").write_text(SCRIPT)
    script.chmod(0o755)
    times = {"opt0_llc0": "800", "opt0_llc3": "200"}

    class Script(Benchmark):
        def build(self, target, variant, llvm):
            if not (ns := times.get(variant.name)):
                raise BuildError("no such script")
            (data := tmp_path / ns).write_text(ns)
            contender = Contender(script, read, (ns,), {f"synthetic-time-{ns}": data})
            return Built(Recipe(self, variant, llvm), contender, synthetic.build(), {})

        def keep(self, built, results):
            return None

    benchmark = Script("s", {}, "f32", STANDARD_VARIANTS[:3], "s", b"", synthetic.workload(), 0)
    plan = Plan(Request(results=tmp_path / "results"), THIS_MACHINE, (benchmark,), Sampling(0.01))
    rows = rows_of([run_plan(plan, ignore)])
    assert [(row.status, row.median_ns, row.speedup) for row in rows] == [
        ("ok", 800, 1),
        ("ok", 200, 4),
        ("build_failed", None, None),
    ]
