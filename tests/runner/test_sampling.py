"""How the device samples: shuffled rounds, batches sized to the clock, and when it stops."""

import subprocess
from dataclasses import replace

import pytest

from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.jobs import Limits, Sampling, Series
from orchestrator.devices.session import Session
from orchestrator.devices.targets import target_for_profile
from orchestrator.kinds.kernel.record import Record
from orchestrator.runner.plan import make_plan
from orchestrator.schema.events import ignore
from orchestrator.schema.inventory import THIS_MACHINE
from orchestrator.schema.request import Request
from orchestrator.toolchain.llvm import open_llvms
from tests.support.command import run_orch
from tests.support.kernels import DOUBLE, write_kernel

# A synthetic launcher: it logs the token, and answers in the harness's place with times that
# are the same in every launch, or that grow with the round.
STAND_IN = """
log=$1 growth=$2 token=$5
echo "$token" >>"$log"
time=$((100000 + growth * ${token##*.}))
printf '{"format_version":1,"token":"%s","status":"ok",' "$token"
printf '"timing":{"calls":10,"batch_ns":[%s],"clock_step_ns":20}}\\n' "$time"
"""


@pytest.fixture(scope="module")
def target():
    return target_for_profile(None)[0]


def build(target, kernel="vec_add"):
    (subject,) = make_plan(Request(kernels=(str(kernel),), variants=("opt3_llc3",))).benchmarks
    return subject.recipes(open_llvms(()))[0].build(target)


def measure(target, contenders, sampling, launcher=()):
    results = []
    visit = Session(THIS_MACHINE.devices[0], "test", Limits(), ignore)
    visit.arrive()
    series = Series("", tuple(contenders), results.append, sampling)
    visit.conduct(build_conductor(target), launcher, [series])
    visit.close()
    return results[0].outcomes


def measure_stand_in(target, log, growth, sampling):
    launcher = ("sh", "-c", STAND_IN, "sh", str(log), str(growth))
    outcomes = measure(
        target, [replace(build(target).contender, partner=0)] * 3, sampling, launcher
    )
    return {len(outcome.launches) for outcome in outcomes}


def test_sampling_stops_once_the_intervals_are_tight(target, tmp_path):
    sampling = Sampling(budget_s=600, max_rounds=45)
    assert measure_stand_in(target, tmp_path / "log", 0, sampling) == {20}
    assert measure_stand_in(target, tmp_path / "log", 1000, sampling) == {45}


def test_each_round_has_every_variant_in_a_new_order(target, tmp_path):
    measure_stand_in(target, tmp_path / "log", 0, Sampling(budget_s=600))
    entries = [token.split(".")[1] for token in (tmp_path / "log").read_text().split()]
    orders = [tuple(entries[start : start + 3]) for start in range(3, len(entries), 3)]
    assert all(sorted(order) == ["0", "1", "2"] for order in orders)
    assert len(set(orders)) > 2


def test_a_slow_kernel_gets_one_call_a_launch_and_just_enough_rounds(target, tmp_path):
    body = f"int usleep(unsigned); usleep(300000); {DOUBLE}"
    built = build(target, write_kernel(tmp_path, "slow", body))
    (outcome,) = measure(target, [built.contender], Sampling())
    assert [(launch.calls, len(launch.batch_ns)) for launch in outcome.launches] == [(1, 1)] * 6
    assert all(launch.call_ns >= 299e6 for launch in outcome.launches)


def test_fixed_sampling_makes_exactly_the_calls_asked_for(target, tmp_path):
    counter = "static int calls; __attribute__((destructor)) static void tell(void) "
    text = f'#include <stdio.h>\n{counter}{{ fprintf(stderr, "%d", calls); }}\n'
    text += f"void counts(float *a, float *c) {{ calls++; {DOUBLE} }}"
    write_kernel(tmp_path, "counts", text=text)
    executable = built_by_command(tmp_path, "counts")
    done = subprocess.run([executable, "--fixed", "1000", "10000"], capture_output=True, check=True)
    timing = Record.model_validate_json(done.stdout).timing
    assert (timing.calls, len(timing.batch_ns)) == (10_000, 1)
    # One checked call before, and one after unless the first was held up.
    assert int(done.stderr) in (11_001, 11_002)


def test_a_quick_kernel_is_timed_in_batches(tmp_path):
    done = subprocess.run([built_by_command(tmp_path, "vec_add")], capture_output=True, check=True)
    timing = Record.model_validate_json(done.stdout).timing
    assert timing.calls > 1 and len(timing.batch_ns) >= 3


def built_by_command(folder, kernel):
    outcome = run_orch(
        "build", "-k", kernel, "--variant", "opt3_llc3", "--format", "json", cwd=folder
    )
    return folder / outcome.rows[0]["executable"]
