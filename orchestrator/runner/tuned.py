"""`--tuned`: each device's own values for a kernel's params, and whether they still hold."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.display.units import listed
from orchestrator.kinds.benchmark import Benchmark
from orchestrator.kinds.points import Point
from orchestrator.schema.base import Params, grouped, kernel_label
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.request import Request
from orchestrator.schema.variant import USUAL_VARIANT
from orchestrator.toolchain.llvm import Llvm, specs_for
from orchestrator.workspace.params.values import conformed, fits
from orchestrator.workspace.variants import variants_for
from orchestrator.workspace.winners import Winner, read_winners

_AGAIN = "They are used all the same. To search again: orch tune"


@dataclass(frozen=True)
class Tuning:
    """A benchmark with some devices' tuned values, and where those came from."""

    benchmark: Benchmark
    remarks: tuple[str, ...] = ()
    winners: tuple[Winner, ...] = ()
    llvm: str | None = None
    """The version that it is built with, where the user named none."""

    def doubts(self, llvms: Sequence[Llvm]) -> Iterator[str]:
        yield from self.remarks
        own = [each for each in llvms if f"{each.info.name}.".startswith(self.llvm or "")]
        now = [toolchain_of(each) for each in own]
        for winner in self.winners:
            if now and winner.llvm and winner.llvm not in now:
                yield (
                    f"{_named(winner)}: its tuned values were found with LLVM {winner.llvm}, and "
                    f"the toolchain has changed to {listed(now)}. {_AGAIN}"
                )


def with_winners(
    points: Sequence[Point], request: Request, inventory: Inventory, stand_in: str | None
) -> list[Tuning]:
    """Makes each point's benchmarks, with each device's tuned values. A `--param` outranks those.

    `stand_in` is the profile whose values are wanted, where there is no device.
    """
    if not request.tuned:
        return [Tuning(point.benchmark()) for point in points]
    everyones = winners_in(request.tuned)
    if stand_in:
        winners = {stand_in: [w for w in everyones if stand_in in (w.device, w.profile)]}
    else:
        names = [device.name for device in inventory.devices]
        winners = {name: [w for w in everyones if w.device == name] for name in names}
    tunings = [each for point in points for each in _tunings(point, winners, request, inventory)]
    if tunings and not any(t.winners or t.remarks or t.benchmark.tuned_parts for t in tunings):
        unused = f"--tuned: {request.tuned} has no tuned values for what was chosen."
        tunings[0] = replace(tunings[0], remarks=(unused,))
    return tunings


def winners_in(path: str) -> list[Winner]:
    if not os.path.lexists(path):
        raise InputError(
            f"{path}: no such file, so nothing is tuned. Run orch tune first, name another with "
            "--tuned-file, or leave out --tuned."
        )
    return read_winners(Path(path))


def toolchain_of(llvm: Llvm) -> str:
    """Names a toolchain: a release by its version, and somebody's own build by its contents too."""
    info = llvm.info
    return info.version if info.name == info.version else f"{info.version} ({info.digest[:12]})"


def usable(values: Params, point: Point) -> Params:
    """Returns the values that the manifest still has a param for."""
    return {
        name: conformed(value, point.params[name])
        for name, value in values.items()
        if name in point.params and fits(value, point.params[name])
    }


def _tunings(
    point: Point,
    winners: Mapping[str, Sequence[Winner]],
    request: Request,
    inventory: Inventory,
) -> Iterator[Tuning]:
    """`winners` are those of each device. Devices that have the same ones share a benchmark."""
    preferred = (*request.variants, USUAL_VARIANT)
    found = {
        device: min(
            (each for each in own if _is_for(each, point)),
            key=lambda each: (*preferred, each.variant).index(each.variant),
            default=None,
        )
        for device, own in winners.items()
    }

    kind = point.definition.kind
    parts = {device: kind.tuned_parts(own) for device, own in winners.items()}

    def values_for(device: str) -> Params:
        best = usable(winner.best, point) if (winner := found[device]) else {}
        return point.params | {name: best[name] for name in best.keys() - request.params}

    for devices in grouped(winners, lambda name: repr((values_for(name), parts[name]))).values():
        benchmark = point.benchmark(values_for(devices[0]))
        benchmark.tuned_parts = parts[devices[0]]
        benchmark.devices = frozenset(devices)
        used = tuple(filter(None, map(found.get, devices)))
        remarks = [
            f"{_named(each)}: the kernel has changed since its values were tuned. {_AGAIN}"
            for each in used
            if _has_changed(each, point, inventory)
        ]
        if point.definition.space.axes and (untuned := [n for n in devices if not found[n]]):
            remarks.append(_untuned(point, untuned))
        llvm = None if request.llvm else f"{specs_for((), benchmark.oldest_llvm)[0]}."
        yield Tuning(benchmark, tuple(remarks), used, llvm)


def _untuned(point: Point, devices: Sequence[str]) -> str:
    shape = {n: v for n, v in point.params.items() if n not in point.definition.space.axes}
    label = kernel_label(point.definition.name, shape, point.dtype, point.threads)
    return f"{label} has no tuned values for {listed(devices)}, so its defaults are used."


def _is_for(winner: Winner, point: Point) -> bool:
    job = point.definition.name, point.dtype, point.threads
    if (winner.kernel, winner.dtype, winner.threads) != job:
        return False
    return all(point.params.get(name, value) == value for name, value in winner.params.items())


def _has_changed(winner: Winner, point: Point, inventory: Inventory) -> bool:
    benchmark = point.benchmark(usable(winner.best, point))
    variants = variants_for(benchmark.subject, inventory.variants, [winner.variant])
    return winner.source not in (None, *map(benchmark.fingerprint, variants))


def _named(winner: Winner) -> str:
    label = kernel_label(winner.kernel, winner.params, winner.dtype, winner.threads)
    return f"{winner.device} / {label}"
