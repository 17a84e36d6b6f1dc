"""Choosing the `-mcpu`, which llc would not refuse: it only warns of one it does not know."""

import re
from collections.abc import Sequence
from functools import lru_cache

from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, InputError, suggest
from orchestrator.toolchain import host
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.zig import MACOS


def triple_of(target: Target) -> str:
    if target.os == "macos":
        return f"{'arm64' if target.arch == 'aarch64' else target.arch}-apple-macosx{MACOS}.0"
    return f"{target.arch}-linux-{'musl' if target.libc == 'musl' else 'gnu'}"


def known_cpus(llvm: Llvm, target: Target) -> frozenset[str]:
    """Empty if this LLVM was built without the target's back end."""
    return _known_cpus(llvm, target.arch)


@lru_cache(maxsize=32)
def _known_cpus(llvm: Llvm, arch: str) -> frozenset[str]:
    back_end = arch.replace("_", "-")
    if not re.search(rf"^\s+{back_end}\s+- ", llvm.ask("llc", "--version"), re.MULTILINE):
        return frozenset()
    listing = llvm.ask("llc", f"-mtriple={arch}", "-mcpu=help", "-o", "-")
    return frozenset(re.findall(r"^ +(\S+) +- Select the \S+ processor", listing, re.MULTILINE))


def settle_cpu(target: Target, llvms: Sequence[Llvm]) -> Target:
    """The target with one CPU: the first of its list that every toolchain knows."""
    lists = [cpus for llvm in llvms if (cpus := known_cpus(llvm, target))]
    if not lists:
        return target  # Its builds are skipped, which must not stop other devices' builds.
    known = frozenset.intersection(*lists)
    for wanted in target.cpus:
        for cpu in _host_cpus(llvms) if wanted == "native" else [wanted]:
            if cpu in known:
                hidden = host.hidden_features() if wanted == "native" else ()
                features = (*hidden, *target.features)
                return target.model_copy(update={"cpus": (cpu,), "features": features})
    names = " and ".join(llvm.info.name for llvm in llvms)
    raise InputError(
        f"LLVM {names}: no {target.arch} CPU is called '{', '.join(target.cpus)}'. "
        f"{suggest(''.join(target.cpus[:1]), known)}"
    )


def with_cpus(target: Target, cpus: tuple[str, ...], llvm: Llvm) -> Target:
    """The target settled for one build. An unknown CPU fails that build alone."""
    try:
        return settle_cpu(target.model_copy(update={"cpus": cpus}), [llvm])
    except InputError as error:
        raise BuildError(str(error)) from None


def _host_cpus(llvms: Sequence[Llvm]) -> list[str]:
    newest_first = sorted(llvms, key=lambda llvm: -llvm.major)
    answers = [
        llvm.ask("llc", "--version", depends_on=host.cpu_identity()) for llvm in newest_first
    ]
    return [cpu for answer in answers for cpu in re.findall(r"Host CPU: (\S+)", answer)]
