"""Which of a project's own flags give way to later ones, and which flags cannot be honoured."""

import re
from collections.abc import Callable, Sequence

from orchestrator.schema.errors import BuildError
from orchestrator.toolchain.flags.words import Option, level_in

CPU = re.compile(r"-m(arch|cpu)=(.+)")
LTO = re.compile(r"-flto(=.*)?")
# Each use of one of these adds to the earlier ones.
_ADDITIVE = re.compile(
    r"-fopenmp=.*|-f(no-)?(sanitize.*|.*-prefix-map=.*|(pass-)?plugin.*|module-.*|.*list=.*)"
)
_ONE_CHOICE = {
    "position independence": re.compile(r"-f(no-)?(pic|pie|PIC|PIE)"),
    "stack protector": re.compile(r"-f(no-)?stack-protector(-strong|-all)?"),
    "cpu": CPU,
}
_OTHER_TOOLS = re.compile(
    r"-(-?target|arch|isysroot|-sysroot)(=.*)?|-(fuse-ld|-ld-path|-?rtlib|-?unwindlib)=.*"
    r"|-m(16|32|x32|big-endian|abi=ilp32)"
)
# orch does these anyway. A fat object would only carry a second copy of the code.
_NO_CHANGE = re.compile(r"-fuse-ld=lld|--?rtlib=compiler-rt|-f(no-)?fat-lto-objects")
_INSTRUMENTS = re.compile(
    r"-f(cs-)?profile-(instr-)?generate(=.*)?|-f(profile-arcs|test-coverage|xray-instrument)"
    r"|--?coverage|-pg?|-fmemory-profile(=.*)?|-fsanitize-coverage=.*"
)
_NEVER_ONLY_TRAPS = re.compile(
    r"address|thread|memory|leak|dataflow|stack|fuzzer|scudo|type|time|cfi"
)


def overruled_by(later: Sequence[Option], own: Sequence[Option]) -> list[Option]:
    """Returns those of `own` that say otherwise than `later` does of the same thing."""
    subjects = {_subject(option) for option in later} - {None}
    same = {"".join(option) for option in later}
    return [each for each in own if _subject(each) in subjects and "".join(each) not in same]


def matters(option: Option) -> bool:
    return not _NO_CHANGE.fullmatch(option[0])


def without_native(options: Sequence[Option], cpu: str) -> list[Option]:
    """Takes `native` for the device, whose CPU is `cpu`, and not for the controller.

    Where no flag names a CPU the device's is built for, so `-march=native` only drops the others.
    """
    kept: list[Option] = []
    for option in options:
        if option == ("-mtune=native",):
            kept.append((f"-mtune={cpu}",))
        elif option in (("-march=native",), ("-mcpu=native",)):
            kept = [each for each in kept if not CPU.fullmatch(each[0])]
        else:
            kept.append(option)
    if not any(CPU.fullmatch(each[0]) for each in kept) and ("-mtune=native",) in options:
        return [each for each in kept if not each[0].startswith("-mtune=")]
    return kept


def names_other_tools(option: Option) -> bool:
    """Whether it asks for a target, a linker or system libraries, which the device decides."""
    return bool(_OTHER_TOOLS.fullmatch(option[0]))


def refuse_instruments(options: Sequence[Option]) -> None:
    """Raises for a flag whose code needs a library of the compiler's, and writes a report."""
    flags = [option[0] for option in options]
    if flag := _first(_INSTRUMENTS.fullmatch, flags):
        raise BuildError(
            f"{flag} is refused: orch brings no profile back from a device. Make the profile with "
            "a build of your own, and give it as -fprofile-use=FILE."
        )
    traps = _first(re.compile(r"-fsanitize-(undefined-)?trap").match, flags)
    for flag in (each for each in flags if each.startswith("-fsanitize=")):
        if _NEVER_ONLY_TRAPS.search(flag) or not traps:
            raise BuildError(
                f"{flag} is refused: orch links no sanitiser's library. The checks of "
                "-fsanitize=undefined need none with -fsanitize-trap=all."
            )


def _first(matches: Callable[[str], object], flags: Sequence[str]) -> str | None:
    return next(filter(matches, flags), None)


def _subject(option: Option) -> str | None:
    """Returns what a flag decides, if a later flag can decide that otherwise."""
    flag = option[0]
    if level_in([flag]):
        return "level"
    if flag == "-mllvm":
        return f"-mllvm {option[1].lstrip('-').partition('=')[0]}" if option[1][:1] == "-" else None
    if macro := re.match(r"-[DU](\w+)", "".join(option)):
        return f"macro {macro[1]}"
    if flag.startswith("-std="):
        return "C++ standard" if "++" in flag else "C standard"
    if choice := next((name for name, each in _ONE_CHOICE.items() if each.fullmatch(flag)), None):
        return choice
    switch = re.fullmatch(r"(-[fm])(?:no-)?([^=]+)(=.*)?", flag)
    return switch[1] + switch[2] if switch and not _ADDITIVE.fullmatch(flag) else None
