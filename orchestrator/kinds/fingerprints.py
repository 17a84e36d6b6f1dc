"""A digest of a benchmark's sources and flags, by which its tuned values are known to be stale."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.schema.kernel import Flags, Source
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import digest, hash_of

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".def")


def fingerprint_of(
    sources: Sequence[Source],
    own: Sequence[object],
    flags: Flags,
    variant: Variant,
    macros: Mapping[str, str],
) -> str:
    """Returns a digest that is the same in any folder, so that it can be committed.

    `own` is whatever else the kind builds from.
    """
    near = (path for s in sources if s.has_macros for path in Path(s.path).parent.glob("*"))
    included = (path for folder in flags.include_dirs for path in Path(folder).rglob("*"))
    headers = {digest(p) for p in (*near, *included) if p.suffix in _HEADERS and p.is_file()}
    without_paths = flags.model_dump(exclude={"include_dirs", "archives"})
    how = [without_paths, variant.model_dump(exclude={"cc"}), macros]
    return hash_of([[source.content.hex() for source in sources], sorted(headers), own, how])[:12]
