"""The variants that users name, and which variants a kernel is built in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from orchestrator.schema.build import ByPlatform
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant
from orchestrator.workspace.features import read_requires
from orchestrator.workspace.words import by_platform, check_name, text_of, words_of, written_path
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import known_entries, read_keys

MAX_NAMED_VARIANTS = 64


class Subject(Protocol):
    """A kernel, program or model, as far as its variants go."""

    @property
    def name(self) -> str: ...

    @property
    def standard_variants(self) -> tuple[Variant, ...]: ...

    @property
    def variants(self) -> tuple[Variant, ...]:
        """Those that its manifest names."""

    def lacks(self, variant: Variant) -> str | None:
        """Names what the variant needs and it does not have, if anything."""


_KEYS = ("opt", "llc", "clang", "mlir_passes", "cpu", "cc", "cflags", "requires")
_CHOOSES_PASSES = re.compile(r"--?(O=?([0-9sgz]|fast)?|(passes|p)(=.*)?)")
_LEVELS = {
    "-O0": ("-O0", "-O0"), "-O": ("-O1", "-O1"), "-Og": ("-O1", "-O1"), "-O1": ("-O1", "-O1"),
    "-O2": ("-O2", "-O2"), "-Os": ("-Os", "-O2"), "-Oz": ("-Oz", "-O2"), "-O3": ("-O3", "-O3"),
    "-Ofast": ("-O3", "-O3"),
}  # fmt: skip
"""For each of clang's levels, those of its optimiser and its back end."""


def read_variants(
    entries: dict[str, Node], fill: Callable[[Node], str] = text_of
) -> tuple[Variant, ...]:
    if beyond := list(entries.values())[MAX_NAMED_VARIANTS:]:
        raise beyond[0].error(f"a file can name {MAX_NAMED_VARIANTS} variants. Remove some.")
    return tuple(_variant(name, node, fill) for name, node in entries.items())


def set_apart(
    entries: dict[str, Node], *keys: str
) -> tuple[dict[str, Node], dict[str, dict[str, Node]]]:
    """The variants without `keys`, and those keys of each variant that has some."""
    known = {name: known_entries(node, (*_KEYS, *keys)) for name, node in entries.items()}
    own = {name: {key: each[key] for key in keys if key in each} for name, each in known.items()}
    rest = {
        name: replace(entries[name], value={key: each[key] for key in each if key not in keys})
        for name, each in known.items()
    }
    return rest, {name: each for name, each in own.items() if each}


def variants_for(
    kernel: Subject, inventory_variants: Sequence[Variant] = (), only: Sequence[str] = ()
) -> tuple[Variant, ...]:
    variants: dict[str, Variant] = {}
    for variant in (*kernel.standard_variants, *kernel.variants, *inventory_variants):
        if variants.setdefault(variant.name, variant) != variant:
            raise InputError(
                f"The inventory and the kernel {kernel.name} each define a different variant "
                f"{quote(variant.name)}. Rename one."
            )
    return tuple(
        variant
        for variant in variants.values()
        if (not only or variant.name in only) and not kernel.lacks(variant)
    )


def check_variant_names(
    kernels: Sequence[Subject], inventory_variants: Sequence[Variant], names: Sequence[str]
) -> None:
    """Each name must be that of a variant that at least one of the kernels is built in."""
    usable = {v.name for kernel in kernels for v in variants_for(kernel, inventory_variants)}
    defined = {variant.name: variant for variant in (*STANDARD_VARIANTS, *inventory_variants)}
    for name in names:
        if name in usable:
            continue
        if name in defined and kernels:
            raise InputError(
                f"The variant {quote(name)} needs {kernels[0].lacks(defined[name])}, "
                f"which no chosen kernel has. Choose from: {', '.join(sorted(usable))}."
            )
        raise InputError(f"There is no variant {quote(name)}. {suggest(name, usable)}")


def check_needs(subject: Subject, entries: dict[str, Node]) -> None:
    for variant in subject.variants:
        if lack := subject.lacks(variant):
            raise entries[variant.name].error(f"this needs {lack}. Add it, or remove this.")


def _variant(name: str, node: Node, fill: Callable[[Node], str]) -> Variant:
    if check_name(name, node).lower() in (variant.name.lower() for variant in STANDARD_VARIANTS):
        raise node.error("a standard variant has this name. Choose another.")
    words = partial(words_of, fill=fill)
    flags = dict.fromkeys(("opt", "llc", "clang", "mlir_passes", "cflags"), words)
    keys = read_keys(node, **flags, cpu=text_of, cc=_compilers, requires=read_requires)
    staged: list[str] = [key for key in ("opt", "llc", "mlir_passes") if key in keys]
    if "cc" in keys and (staged or "clang" in keys):
        raise node.find(staged[0] if staged else "clang").error(
            "with 'cc', that compiler alone builds the variant. Give its flags as 'cflags'."
        )
    if "clang" in keys and staged:
        raise node.find(staged[0]).error(
            "with 'clang', clang alone builds the variant. Remove one of the two, or give the "
            "front end's flags as 'cflags'."
        )
    if "cc" in keys:
        with_level = ["cflags"]
    elif "clang" in keys:
        with_level = ["clang"]
    else:
        with_level = ["opt", "llc"]
    for tool in with_level:
        keys[tool] = _with_level(keys.get(tool, ()), tool, keys.get("cflags", ()))
    return Variant(name=name, **keys)


def _compilers(node: Node) -> ByPlatform:
    """A bare name is sought on PATH."""
    return tuple(
        (platform, str(written_path(each)) if "/" in text_of(each) else text_of(each))
        for platform, each in by_platform(node).items()
    )


def _with_level(flags: tuple[str, ...], tool: str, cflags: tuple[str, ...]) -> tuple[str, ...]:
    """With no level `opt` runs no pass, so the flag under study would silently do nothing.

    A level among the `cflags` is that of opt and llc too, as in clang.
    """
    if any(map(_CHOOSES_PASSES.fullmatch, flags)):
        return flags
    opt, llc = next((_LEVELS[f] for f in reversed(cflags) if f in _LEVELS), _LEVELS["-O3"])
    return ({"opt": opt, "llc": llc}.get(tool, "-O3"), *flags)
