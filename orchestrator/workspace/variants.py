"""The variants that users name, and which variants a kernel is built in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from orchestrator.schema.build import ByPlatform
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.program import Program
from orchestrator.schema.variant import PREBUILT, STANDARD_VARIANTS, Variant
from orchestrator.workspace.features import read_requires
from orchestrator.workspace.words import by_platform, check_name, text_of, words_of, written_path
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import known_entries, read_keys

MAX_NAMED_VARIANTS = 64

Subject = Kernel | Program

_KEYS = ("opt", "llc", "clang", "mlir_passes", "cpu", "cc", "cflags", "requires")
_CHOOSES_PASSES = re.compile(r"--?(O=?([0-9sgz]|fast)?|(passes|p)(=.*)?)")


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
    is_prebuilt = isinstance(kernel, Program) and kernel.prebuilt
    standard = (PREBUILT,) if is_prebuilt else STANDARD_VARIANTS
    for variant in (*standard, *kernel.variants, *inventory_variants):
        if variants.setdefault(variant.name, variant) != variant:
            raise InputError(
                f"The inventory and the kernel {kernel.name} each define a different variant "
                f"{quote(variant.name)}. Rename one."
            )
    return tuple(
        variant
        for variant in variants.values()
        if (not only or variant.name in only) and not what_it_lacks(kernel, variant)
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
                f"The variant {quote(name)} needs {what_it_lacks(kernels[0], defined[name])}, "
                f"which no chosen kernel has. Choose from: {', '.join(sorted(usable))}."
            )
        raise InputError(f"There is no variant {quote(name)}. {suggest(name, usable)}")


def what_it_lacks(subject: Subject, variant: Variant) -> str | None:
    way = subject.way_of(variant)
    if isinstance(way, Program):
        if way.prebuilt and variant != PREBUILT and variant.name not in subject.ways:
            return "source"
        return "MLIR source" if variant.mlir_passes else None
    if variant.skips_opt and way.c_source is None:
        return "C source"
    return "MLIR source" if variant.mlir_passes and way.source.language != "mlir" else None


def check_needs(subject: Subject, entries: dict[str, Node]) -> None:
    for variant in subject.variants:
        if lack := what_it_lacks(subject, variant):
            raise entries[variant.name].error(f"this needs {lack}. Add it, or remove this.")


def _variant(name: str, node: Node, fill: Callable[[Node], str]) -> Variant:
    if check_name(name, node).lower() in (variant.name.lower() for variant in STANDARD_VARIANTS):
        raise node.error("a standard variant has this name. Choose another.")
    words = partial(words_of, fill=fill)
    flags = dict.fromkeys(("opt", "llc", "clang", "mlir_passes", "cflags"), words)
    keys = read_keys(node, **flags, cpu=text_of, cc=_compilers, requires=read_requires)
    staged: list[str] = [key for key in ("opt", "llc", "mlir_passes") if key in keys]
    if "cc" in keys and (unused := staged or ["clang"] * ("clang" in keys)):
        raise node.find(unused[0]).error(
            "with 'cc', that compiler alone builds the variant. Give its flags as 'cflags'."
        )
    if "clang" in keys and staged:
        raise node.find(staged[0]).error(
            "with 'clang', clang alone builds the variant. Remove one of the two, or give the "
            "front end's flags as 'cflags'."
        )
    for tool in ["cflags"] if "cc" in keys else ["clang"] if "clang" in keys else ["opt", "llc"]:
        keys[tool] = _with_level(keys.get(tool, ()))
    return Variant(name=name, **keys)


def _compilers(node: Node) -> ByPlatform:
    """A bare name is sought on PATH."""
    return tuple(
        (platform, str(written_path(each)) if "/" in text_of(each) else text_of(each))
        for platform, each in by_platform(node).items()
    )


def _with_level(flags: tuple[str, ...]) -> tuple[str, ...]:
    """With no level `opt` runs no pass, so the flag under study would silently do nothing."""
    return flags if any(map(_CHOOSES_PASSES.fullmatch, flags)) else ("-O3", *flags)
