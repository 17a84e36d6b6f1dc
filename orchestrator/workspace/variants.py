"""The variants that users name, and which variants a kernel is built in."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant
from orchestrator.workspace.words import check_name, text_of, words_of
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import read_keys

MAX_NAMED_VARIANTS = 64

_CHOOSES_PASSES = re.compile(r"--?(O=?([0-9sgz]|fast)?|(passes|p)(=.*)?)")


def read_variants(
    entries: dict[str, Node], fill: Callable[[Node], str] = text_of
) -> tuple[Variant, ...]:
    if beyond := list(entries.values())[MAX_NAMED_VARIANTS:]:
        raise beyond[0].error(f"a file can name {MAX_NAMED_VARIANTS} variants. Remove some.")
    return tuple(_variant(name, node, fill) for name, node in entries.items())


def variants_for(
    kernel: Kernel, inventory_variants: Sequence[Variant] = (), only: Sequence[str] = ()
) -> tuple[Variant, ...]:
    variants: dict[str, Variant] = {}
    for variant in (*STANDARD_VARIANTS, *kernel.variants, *inventory_variants):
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
    kernels: Sequence[Kernel], inventory_variants: Sequence[Variant], names: Sequence[str]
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


def what_it_lacks(kernel: Kernel, variant: Variant) -> str | None:
    if variant.clang is not None and kernel.c_source is None:
        return "C source"
    return "MLIR source" if variant.mlir_passes and kernel.source.language != "mlir" else None


def _variant(name: str, node: Node, fill: Callable[[Node], str]) -> Variant:
    if check_name(name, node).lower() in (variant.name.lower() for variant in STANDARD_VARIANTS):
        raise node.error("a standard variant has this name. Choose another.")
    words = partial(words_of, fill=fill)
    keys = read_keys(node, opt=words, llc=words, clang=words, mlir_passes=words, cpu=text_of)
    if "clang" in keys and (unused := [key for key in keys if key not in ("clang", "cpu")]):
        raise node.find(unused[0]).error(
            "with 'clang', clang alone builds the variant. Remove one of the two."
        )
    for tool in ["clang"] if "clang" in keys else ["opt", "llc"]:
        keys[tool] = _with_level(keys.get(tool, ()))
    return Variant(name=name, **keys)


def _with_level(flags: tuple[str, ...]) -> tuple[str, ...]:
    """With no level `opt` runs no pass, so the flag under study would silently do nothing."""
    return flags if any(map(_CHOOSES_PASSES.fullmatch, flags)) else ("-O3", *flags)
