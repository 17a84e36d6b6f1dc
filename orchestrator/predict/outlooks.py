"""`orch roofline`: predictions from a profile, bare figures, a run, or what is remembered."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.ceilings.memory import remembered
from orchestrator.ceilings.roofs import workload_of
from orchestrator.devices.targets import this_machine
from orchestrator.predict.forecast import Outlook, forecast, forecasts_at
from orchestrator.results.store.runs import find_run, read_run
from orchestrator.schema.base import DTYPE_BYTES, DType
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.inventory import THIS_MACHINE
from orchestrator.schema.results import Run
from orchestrator.schema.roofline import Ceilings, Figure, Level, Machine
from orchestrator.workspace.kernels.load import load_kernels
from orchestrator.workspace.profiles import profile_names


def bare_machine(peak_macs_per_s: float, bytes_per_s: float) -> Machine:
    """The classic roofline: one peak, whatever the dtype, and one bandwidth."""
    peak = Figure(value=peak_macs_per_s, origin="profile", source="given with --peak")
    read = Figure(value=bytes_per_s, origin="profile", source="given with --bandwidth")
    memory = Level(name="DRAM", size_bytes=None, bytes_per_s={"read": read})
    ceilings = Ceilings(cores=1, peak_macs_per_s=dict.fromkeys(DTYPE_BYTES, peak), levels=(memory,))
    return Machine(name="given", title="The given peak and bandwidth", ceilings=ceilings)


def for_kernels(
    machine: Machine | None,
    names: Sequence[str],
    sweeps: Mapping[str, tuple[int | float, ...]],
    dtypes: Sequence[DType],
) -> Outlook:
    kernels = load_kernels(names or ("vec_add",), sweeps, dtypes)
    machine = machine or _this_machine()
    rows = [forecast(machine, each.name, each.params, workload_of(each)) for each in kernels]
    return Outlook(machine=machine, forecasts=tuple(rows))


def for_intensity(machine: Machine | None, intensity: float, dtypes: Sequence[DType]) -> Outlook:
    machine = machine or _this_machine()
    rows = [row for dtype in dtypes or ("f32",) for row in forecasts_at(machine, intensity, dtype)]
    return Outlook(machine=machine, forecasts=tuple(rows))


def chosen_run(
    results: Path,
    ref: str,
    kernels: Sequence[str],
    sweeps: Mapping[str, tuple[int | float, ...]],
    dtypes: Sequence[DType],
    machine: Machine | None,
    listen: Listener,
) -> Run:
    """The run's results for these kernels, under `machine`'s roofs if there is one."""
    run = read_run(find_run(results, ref), listen)
    known = {result.case.kernel for result in run.results}
    names = known if not kernels or "all" in kernels else {Path(name).stem for name in kernels}
    for name in sorted(names - known):
        raise InputError(f"Run {run.info.run_id} has no kernel '{name}'. {suggest(name, known)}")
    kept = tuple(
        result
        for result in run.results
        if result.case.kernel in names
        and (not dtypes or result.case.dtype in dtypes)
        and all(result.case.params.get(name) in values for name, values in sweeps.items())
    )
    devices = run.devices
    if machine:
        listen(Notice(f"The roofs are not those that the run measured, but: {machine.title}."))
        change = {"ceilings": machine.ceilings}
        devices = {name: record.model_copy(update=change) for name, record in devices.items()}
    return Run(info=run.info, devices=devices, results=kept)


def for_run(run: Run) -> tuple[Outlook, ...]:
    outlooks = []
    for name, record in run.devices.items():
        # A case that never finished has no workload on record.
        own = [r for r in run.results if r.case.device == name and r.workload.moved_bytes]
        if own and record.ceilings:
            hardware = f"emulating {record.profile}" if record.emulated else record.facts.cpu_name
            machine = Machine(name=name, title=f"{name} ({hardware})", ceilings=record.ceilings)
            sizes = {result.case.key[1:4]: result for result in own}.values()
            rows = [forecast(machine, r.case.kernel, r.case.params, r.workload) for r in sizes]
            outlooks.append(Outlook(machine=machine, forecasts=tuple(rows)))
    if not outlooks:
        raise InputError(
            f"Run {run.info.run_id} has no such case on a device with ceilings. "
            f"See what it holds with: orch report {run.info.run_id}"
        )
    return tuple(outlooks)


def _this_machine() -> Machine:
    (device,) = THIS_MACHINE.devices
    facts = this_machine()
    if known := remembered(device.name, facts):
        title = f"{device.name} ({facts.cpu_name})"
        return Machine(name=device.name, title=title, ceilings=known[0])
    raise InputError(
        "This machine's ceilings have not been measured. Run orch calibrate, or give --peak and "
        f"--bandwidth, or give --profile with one of: {', '.join(profile_names())}."
    )
