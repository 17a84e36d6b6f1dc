"""The flags for opt and llc that stand for what clang's own optimiser and back end would be told.

Most of clang's flags end up in the IR. The others are read from the command that its driver
would run, where every spelling of a flag has become one, and the last has won.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.schema.errors import BuildError
from orchestrator.toolchain.flags import profiles
from orchestrator.toolchain.flags.words import level_in, options_in, words_of
from orchestrator.toolchain.llvm import Llvm

_FOR_THE_FRONT_END = re.compile(r"-([DUI]|W(?!a,)|i[a-z]|std=|save-temps).*")
_VALUE_FOLLOWS = re.compile(
    r"-(mrelocation-model|mthread-model|mfloat-abi|mlimit-float-precision|target-(cpu|abi)|mllvm)"
)
_FOR_OPT = {
    "-fmerge-functions": "-enable-merge-functions",
    "-floop-interchange": "-enable-loopinterchange",
    "-fexperimental-loop-fusion": "-enable-loopfusion",
    "-fenable-matrix": "-enable-matrix",
    "-fpass-plugin=(.*)": r"-load-pass-plugin=\1",
    "-fprofile-sample-use=(.*)": r"-pgo-kind=pgo-sample-use-pipeline\n-profile-file=\1",
    "-fprofile-remapping-file=(.*)": r"-profile-remapping-file=\1",
    "-fmemory-profile-use=(.*)": r"-memory-profile-file=\1",
    "-fdebug-info-for-profiling": "-debug-info-for-profiling",
    "-fpseudo-probe-for-profiling": "-pseudo-probe-for-profiling",
}
_FOR_LLC = {
    "-mrelocation-model=(?!pic$)(.*)": r"-relocation-model=\1",
    "-mcmodel=(?!default$)(.*)": r"-code-model=\1",
    "-ffp-contract=fast": "-fp-contract=fast",
    "-f((function|data)-sections|addrsig|split-machine-functions)": r"-\1",
    "-f(emulated-tls|align-loops=.*)": r"-\1",
    "-fbasic-block-sections=(?:list=)?(.*)": r"-basic-block-sections=\1",
    "-m((tls-size|thread-model|float-abi|limit-float-precision)=.*)": r"-\1",
    "-(target-abi=(?!aapcs$|darwinpcs$).*)": r"-\1",
    "-fno-zero-initialized-in-bss": "-nozero-initialized-in-bss",
    "-fno-use-init-array": "-use-ctors",
    "-fjmc": "-enable-jmc-instrument",
    "-mrelax-all": "-mc-relax-all",
}
_VECTOR_LIBRARIES = {"libmvec": "LIBMVEC", "SLEEF": "sleefgnuabi"}
# clang adds a pass for each, at a place in the pipeline that opt's flags cannot name.
_FOR_CLANG_ALONE = re.compile(
    r"-fsanitize=.*(local-bounds|kcfi).*|-no-integrated-as|-mrelax-relocations=no"
    r"|-fexperimental-sanitize-metadata=.*"
)


class Translation(NamedTuple):
    opt: tuple[str, ...] = ()
    llc: tuple[str, ...] = ()
    cpu: str | None = None
    for_clang_alone: str | None = None
    """A flag that opt and llc cannot stand for, as clang's driver passes it on."""


def translate(llvm: Llvm, flags: Sequence[str]) -> Translation:
    """`flags` are for clang, with the target's and with absolute paths."""
    own = _front_end_flags(llvm, flags)
    opt = [*_switched_off(own), *_by_table(_FOR_OPT, own), *_profile(own)]
    llc = list(_by_table(_FOR_LLC, own))
    if "-enable-tlsdesc" in own and any(flag.startswith("x86_64") for flag in own):
        llc.append("-enable-tlsdesc")
    for library in _values("-fveclib", own):
        name = _VECTOR_LIBRARIES.get(library, library)
        suffix = "-X86" if name == "LIBMVEC" and llvm.major < 21 else ""
        opt.append(f"-vector-library={name}{suffix}")
        llc.append(opt[-1])
    passed_on = _joined_values(_values("-mllvm", own))
    for_llc = known_to(llvm, "llc", passed_on)
    # What neither knows is a plugin's, or a mistake that opt will name.
    for_opt = known_to(llvm, "opt", passed_on)
    opt += [flag for flag in passed_on if flag in for_opt or flag not in for_llc]
    cpu = next(reversed(_values("-target-cpu", own)), None)
    alone = next(filter(_FOR_CLANG_ALONE.fullmatch, own), None)
    if llvm.major < 19:
        # From then on, the pass for these is in opt's own pipeline.
        alone = next((flag for flag in own if flag.startswith("-finstrument-function")), alone)
    return Translation(tuple(opt), (*llc, *for_llc), cpu, alone)


def known_to(llvm: Llvm, tool: str, flags: Sequence[str]) -> list[str]:
    """Returns those of the flags that the tool has. LLVM's tools share most, but not all."""
    if not flags:
        return []
    listing = llvm.ask(tool, *(["run"] if tool == "llvm-lto2" else []), "--help-list-hidden")
    names = set(re.findall(r"^  --?([\w.-]+)", listing, re.MULTILINE))
    return [flag for flag in flags if flag.lstrip("-").partition("=")[0] in names]


def _front_end_flags(llvm: Llvm, flags: Sequence[str]) -> list[str]:
    """Returns the flags that clang's driver would pass on, each with its value in one word."""
    deciding = (each for each in options_in(flags) if not _FOR_THE_FRONT_END.fullmatch(each[0]))
    hermetic = ["--no-default-config"] if llvm.major >= 16 else []
    printed = llvm.ask("clang", "-###", *hermetic, *words_of(deciding), "-c", "-xc", "/dev/null")
    if error := re.search(r"error: .*", printed):
        raise BuildError(f"clang failed: {error[0]}")
    line = next((line for line in printed.splitlines() if '"-cc1"' in line), "")
    words = iter(shlex.split(line))
    return [f"{word}={next(words)}" if _VALUE_FOLLOWS.fullmatch(word) else word for word in words]


def _switched_off(own: Sequence[str]) -> Iterator[str]:
    yield from (
        f"{each}=false" for each in ("-vectorize-loops", "-vectorize-slp") if each not in own
    )
    is_low = level_in(own) in ("-O0", "-O1", "-Og")
    if "-fno-unroll-loops" in own or (is_low and "-funroll-loops" not in own):
        yield from ("-disable-loop-unrolling", "-interleave-loops=false")


def _by_table(table: dict[str, str], own: Sequence[str]) -> Iterator[str]:
    for flag in own:
        for pattern, replacement in table.items():
            if found := re.fullmatch(pattern, flag):
                yield from found.expand(replacement).split("\n")


def _profile(own: Sequence[str]) -> Iterator[str]:
    """The front end itself applies a profile that was made by -fprofile-instr-generate."""
    for path in _values("-fprofile-instrument-use-path", own):
        kind = profiles.kind_of(Path(path))
        if kind in ("ir", "context-sensitive"):
            yield from ("-pgo-kind=pgo-instr-use-pipeline", f"-profile-file={path}")
        if kind == "context-sensitive":
            yield "-cspgo-kind=cspgo-instr-use-pipeline"


def _values(name: str, own: Sequence[str]) -> list[str]:
    return [flag.partition("=")[2] for flag in own if flag.startswith(f"{name}=")]


def _joined_values(words: Sequence[str]) -> list[str]:
    """Makes one word of `-mllvm -inline-threshold -mllvm 500`."""
    flags: list[str] = []
    for word in words:
        if flags and not word.startswith("-"):
            flags[-1] += f"={word}"
        else:
            flags.append(word)
    return flags
