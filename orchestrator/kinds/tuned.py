"""`--tuned`: each device's own values for a kernel's params, and whether they still hold."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.display.units import listed
from orchestrator.kinds.points import Point
from orchestrator.schema.base import Params, Value, grouped, kernel_label
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.request import Request
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import digest, hash_of
from orchestrator.toolchain.llvm import Llvm, specs_for
from orchestrator.workspace.params.values import conformed, fits
from orchestrator.workspace.variants import Subject, variants_for
from orchestrator.workspace.winners import Winner, read_winners

USUAL_VARIANT = "opt3_llc3"
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".def")
_AGAIN = "They are used all the same. To search again: orch tune"


@dataclass(frozen=True)
class Tuning:
    """A kernel or program as some devices are to build it."""

    subject: Subject
    devices: frozenset[str] | None = None
    """None is all of them."""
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
    """Devices with the same values share a subject. A `--param` outranks a tuned value."""
    if not request.tuned:
        return [Tuning(point.subject()) for point in points]
    winners = winners_in(request.tuned)
    names = [stand_in] if stand_in else [device.name for device in inventory.devices]
    return [
        tuning
        for point in points
        for tuning in _tunings(point, names, winners, request, inventory, bool(stand_in))
    ]


def winners_in(path: str) -> list[Winner]:
    if not os.path.lexists(path):
        raise InputError(
            f"{path}: no such file, so nothing is tuned. Run orch tune first, name another with "
            "--tuned-file, or leave out --tuned."
        )
    return read_winners(Path(path))


def fingerprint(subject: Subject, variant: Variant) -> str:
    """Of the code and its flags. It is the same in any folder, so that it can be committed."""
    way = subject.way_of(variant)
    if isinstance(way, Kernel):
        sources = [way.source, *way.more_sources, *filter(None, [way.c_source])]
        own: list[object] = [way.mlir_passes, way.signature.function, way.signature.setup]
        own += [(name, form.source.content.hex(), form.macros) for name, form in way.forms.items()]
    else:
        sources = list(way.sources)
        own = [way.build, way.argv, sorted(file.sha256 for file in way.build_files.values())]
    near = (path for s in sources if s.has_macros for path in Path(s.path).parent.glob("*"))
    included = (path for folder in way.flags.include_dirs for path in Path(folder).rglob("*"))
    headers = {digest(p) for p in (*near, *included) if p.suffix in _HEADERS and p.is_file()}
    flags = way.flags.model_dump(exclude={"include_dirs", "archives"})
    how = [flags, variant.model_dump(exclude={"cc"}), way.macros]
    return hash_of([[source.content.hex() for source in sources], sorted(headers), own, how])[:12]


def toolchain_of(llvm: Llvm) -> str:
    """A release is known by its version, and somebody's own build by its contents too."""
    info = llvm.info
    return info.version if info.name == info.version else f"{info.version} ({info.digest[:12]})"


def usable(values: Params, point: Point) -> Params:
    """Those that the manifest still has a param for."""
    return {
        name: conformed(value, point.params[name])
        for name, value in values.items()
        if name in point.params and fits(value, point.params[name])
    }


def _tunings(
    point: Point,
    devices: Sequence[str],
    winners: Sequence[Winner],
    request: Request,
    inventory: Inventory,
    by_profile: bool,
) -> Iterator[Tuning]:
    plain, preferred = point.subject(), (*request.variants, USUAL_VARIANT)
    own = sorted(
        (each for each in winners if _is_for(each, point, plain.name)),
        key=lambda each: (*preferred, each.variant).index(each.variant),
    )
    found = {
        name: next((w for w in own if name in (w.device, by_profile and w.profile)), None)
        for name in devices
    }

    def values_of(device: str) -> tuple[Value, ...]:
        best = usable(winner.best, point) if (winner := found[device]) else {}
        return tuple((point.params | {n: best[n] for n in best.keys() - request.params}).values())

    for names in grouped(devices, values_of).values():
        values = dict(zip(point.params, values_of(names[0]), strict=True))
        subject = point.subject(values)
        used = tuple(filter(None, map(found.get, names)))
        remarks = [
            f"{_named(each)}: the kernel has changed since its values were tuned. {_AGAIN}"
            for each in used
            if _has_changed(each, point, inventory)
        ]
        if point.definition.space.axes and (untuned := [n for n in names if not found[n]]):
            shape = {n: v for n, v in point.params.items() if n not in point.definition.space.axes}
            remarks.append(
                f"{kernel_label(plain.name, shape, point.dtype, point.threads)} has no tuned "
                f"values for {listed(untuned)}, so its defaults are used."
            )
        llvm = None if request.llvm else f"{specs_for((), subject.flags.llvm)[0]}."
        yield Tuning(subject, None if by_profile else frozenset(names), tuple(remarks), used, llvm)


def _is_for(winner: Winner, point: Point, kernel: str) -> bool:
    is_alike = (winner.kernel, winner.dtype, winner.threads) == (kernel, point.dtype, point.threads)
    return is_alike and all(
        point.params.get(n, value) == value for n, value in winner.params.items()
    )


def _has_changed(winner: Winner, point: Point, inventory: Inventory) -> bool:
    subject = point.subject(usable(winner.best, point))
    variants = variants_for(subject, inventory.variants, [winner.variant])
    return winner.source not in (None, *(fingerprint(subject, each) for each in variants))


def _named(winner: Winner) -> str:
    label = kernel_label(winner.kernel, winner.params, winner.dtype, winner.threads)
    return f"{winner.device} / {label}"
