"""Synthetic nights of a small lab, and their pages. Every figure is made up."""

from orchestrator.page.runs import write_page
from orchestrator.schema.events import ignore
from orchestrator.schema.results import GitState
from orchestrator.tracking.compare.models import Change
from tests.support import synthetic

KERNELS = ("axpy", "blend", "broken", "dot", "scale", "smooth")
NIGHTS = 90
SLOWED_ON, BROKEN_ON = 84, 87
"""The days from which `smooth` is slower and `broken` crashes: 2025-03-26 and 2025-03-29."""
LOOP_DIFF = ("@@ -1,3 +1,3 @@", " Loop:", "-    fadd v0.4s", "+    fadd s0", "     b.ne Loop")
DROPOUT = "farm/{} dropped out of its pool: no route to host."


def page_of(folder, runs, changes=(), shown=-1):
    """Stores the runs, and returns the path of the page about one of them."""
    for run in runs:
        synthetic.save(folder / "results", run)
    write_page(folder / "page.html", folder / "results", [runs[shown]], changes, ignore)
    return folder / "page.html"


def verdict(case, **fields):
    return Change(**{**dict(case), "status": "ok", **fields})


def alarm(case, since, **fields):
    """A verdict that has been an alarm from the run `since` on."""
    dated = {"since": since.info.started_at, "since_run_id": since.info.run_id}
    return verdict(case, alarm=True, **dated, **fields)


def unchanged(run, but=()):
    """The verdicts of a night on which only the cases of `but` moved."""
    moved = {change.key for change in but}
    calm = [
        verdict(each.case, verdict="unchanged", basis="identical", ratio=1, emulated=each.emulated)
        for each in run.results
        if each.case.key not in moved
    ]
    return [*calm, *but]


def both_variants(kernel, day=0, ns=200, code="", **fields):
    """One kernel's results, in which `ns` and `code` are those of opt3_llc3."""
    build = synthetic.build(object_sha256=synthetic.digest(kernel + code))
    common = {"kernel": kernel, "seed": day, "rounds": 6, "device": "pi5"} | fields
    return [
        synthetic.result(4000, variant="opt0_llc0", **common),
        synthetic.result(ns, build=build, **common),
    ]


def clean_night(folder):
    runs = [
        synthetic.run([each for name in KERNELS for each in both_variants(name, day)], day=day)
        for day in range(2)
    ]
    return page_of(folder, runs, unchanged(runs[-1]))


def dead_device(folder):
    """`m5` has not answered for two nights, and two boards of the pool `farm` dropped out."""

    def night(day):
        down = {"status": "unreachable", "message": "no route to host."} if day else {}
        results = [
            *(each for name in KERNELS for each in both_variants(name, day, device="m5", **down)),
            *both_variants("axpy", day, device="farm"),
        ]
        notices = tuple(DROPOUT.format(board) for board in "ab") if day else ()
        return synthetic.run(results, day=day, notices=notices)

    runs = [night(day) for day in range(3)]
    lost = [
        alarm(each.case, runs[1], presence="failing", status="unreachable")
        for each in runs[-1].results
        if each.case.device == "m5"
    ]
    return page_of(folder, runs, unchanged(runs[-1], but=lost))


def ninety_nights(folder):
    """`smooth` gets slower on a board and under qemu, `broken` crashes, and `dot` is dropped.

    To keep this quick, the other kernels ran on the last two nights only.
    """

    def night(day):
        is_slow = day >= SLOWED_ON
        crash = {"status": "crashed", "message": "killed by SIGSEGV."} if day >= BROKEN_ON else {}
        results = [
            *both_variants("smooth", day, 2400 if is_slow else 200, str(is_slow)),
            synthetic.counted(5600 if is_slow else 800, device="qemu", kernel="smooth"),
        ]
        if day >= SLOWED_ON:
            results += both_variants("broken", day, **crash)
        if day >= NIGHTS - 2:
            for name in ("axpy", "blend", "scale"):
                results += both_variants(name, day)
        if day == NIGHTS - 2:
            results += both_variants("dot", day)
        git = GitState(commit=synthetic.digest(str(day))[:40], dirty=False)
        return synthetic.run(results, day=day, git=git)

    runs = [night(day) for day in range(NIGHTS)]
    alarms = [
        alarm(
            synthetic.case(device="pi5", kernel="smooth"), runs[SLOWED_ON], verdict="regression",
            basis="rerun", ratio=11.51, ratio_low=11.2, ratio_high=11.9, old_ns=200, new_ns=2410,
            build_changes=(("vector width", "128 bits", "scalar"),), loop_diff=LOOP_DIFF,
        ),
        alarm(
            synthetic.case(device="qemu", kernel="smooth"), runs[SLOWED_ON], verdict="regression",
            basis="instructions", ratio=7, emulated=True, metric="exact_instructions",
            old_ns=777, new_ns=777,
            old_instructions=800, new_instructions=5600,
        ),
    ]  # fmt: skip
    for each in both_variants("broken"):
        alarms.append(alarm(each.case, runs[BROKEN_ON], presence="failing", status="crashed"))
    for each in both_variants("dot"):
        alarms.append(alarm(each.case, runs[-1], presence="gone", status=None))
    return page_of(folder, runs, unchanged(runs[-1], but=alarms))
