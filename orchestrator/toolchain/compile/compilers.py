"""A C compiler that a variant names as its `cc`, such as gcc."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, ToolchainError, UnsupportedBuildError
from orchestrator.schema.variant import Variant
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.cache import digest, hash_of
from orchestrator.toolchain.cpus import and_older, triple_of, x86_level
from orchestrator.toolchain.stages import ask

ENGLISH = {"LANGUAGE": "C"}
"""The environment that keeps gcc from translating the messages that are read here."""

_EXTENSIONS = {
    "+fullfp16": "+fp16", "+complxnum": "", "+neon": "", "+rdm": "+rdma", "-sve": "+nosve",
}  # fmt: skip
"""Where `-mcpu=` spells a feature otherwise than `-mattr=`."""


@dataclass(frozen=True)
class Compiler:
    path: Path
    digest: str
    version: str
    """The first line of `--version`."""

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    def ask(self, *arguments: str) -> str:
        return ask(self.path, arguments, self.digest, statuses=(0, 1)).strip()


def compiler_for(variant: Variant, target: Target) -> Compiler:
    if not (names := target.own(variant.cc)):
        raise UnsupportedBuildError(
            f"{variant.name} has no compiler for {target.platform}. Add one to its `cc`."
        )
    compiler = _open(names[0])
    machine = compiler.ask("-dumpmachine").replace("arm64", "aarch64").replace("darwin", "macos")
    if not (compiler.is_clang or (machine.startswith(target.arch) and target.os in machine)):
        raise UnsupportedBuildError(
            f"{names[0]} builds for {machine}, and this device is {target.platform}. Name a "
            f"compiler for each, as in cc: {{{target.platform}: ...}}."
        )
    return compiler


def cpu_flags(compiler: Compiler, target: Target) -> tuple[str, list[str]]:
    """Returns the nearest CPU that the compiler knows, and the flags for it and its features."""
    triple = [f"--target={triple_of(target)}"] if compiler.is_clang else []
    answer = ""
    for cpu, flags in _candidates(target):
        answer = compiler.ask(*triple, *flags, "-fsyntax-only", "-x", "c", "/dev/null")
        if "error" not in answer:
            return cpu, [*triple, *flags]
    raise UnsupportedBuildError(
        f"{compiler.path.name} cannot build for this CPU: {answer.splitlines()[0]}. Update it."
    )


def arm_cpu_flag(cpu: str, target: Target) -> str:
    extensions = "".join(_EXTENSIONS.get(feature, feature) for feature in target.features)
    return f"-mcpu={cpu}{extensions}"


def _candidates(target: Target) -> Iterator[tuple[str, list[str]]]:
    near = and_older(target.cpus[0])
    if target.arch == "aarch64":
        yield from ((cpu, [arm_cpu_flag(cpu, target)]) for cpu in (*near, "generic"))
        return
    features = [re.sub(r"^-(?=\w)", "-mno-", each).replace("+", "-m") for each in target.features]
    for cpu in (*near, x86_level(target.has or ())):
        yield cpu, [f"-march={cpu}", *features]


@once_an_operation
def _open(name: str) -> Compiler:
    if not (found := shutil.which(name)):
        raise UnsupportedBuildError(f"There is no compiler {name} here. Install it, or mend `cc`.")
    path = Path(found).absolute()
    key = [str(path), digest(path)]
    try:
        version = ask(path, ["--version"], key).partition("\n")[0]
        # gcc itself only drives these.
        parts = (
            ask(path, [f"-print-prog-name={each}"], key).strip() for each in ("cc1", "cc1plus")
        )
        back_ends = [digest(Path(part)) for part in parts if part.startswith("/")]
    except (BuildError, ToolchainError, OSError) as error:
        raise BuildError(f"{name} does not answer as gcc or clang do. {error}") from None
    return Compiler(path, hash_of([key, version, back_ends]), version)
