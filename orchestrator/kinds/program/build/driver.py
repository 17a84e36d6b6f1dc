"""`$CC` and `$CXX` of a program's own build: a compiler that goes through a variant's tools.

Usage: driver.py TOOLS LANGUAGE ARGUMENT...   It goes by TOOLS/plan.json, and imports nothing of
orch's, since it starts once for every file. The variant's flags come last, so they win.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

LANGUAGES = {
    ".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".C": "c++", ".c++": "c++",
    ".S": "asm", ".s": "asm",
}  # fmt: skip
X_LANGUAGES = {"c": "c", "c++": "c++", "assembler": "asm", "assembler-with-cpp": "asm"}
TAKES_A_VALUE = re.compile(
    r"-(o|x|[IDULlu]|M[FTQ]|i(nclude|macros|system|quote|dirafter|sysroot)|X\w+|mllvm|arch|target"
    r"|framework|install_name|-param)"
)
FOR_THE_LINKER = re.compile(r"-[lL].*|-Wl,.*|-Xlinker|-(shared|dynamiclib|rdynamic|framework|u)")
SUPPLIED = re.compile(r"-l(omp|gomp|iomp5|stdc\+\+|c\+\+|atomic|gcc(_s)?)")
# The variant chooses these, and the device the rest.
OVERRULED = re.compile(
    r"-O.*|-m(arch|cpu|tune)=native|-flto(=.*)?|-(arch|isysroot|static.*|stdlib=.*|s)"
    r"|-Wl,-(search_paths_first|headerpad_max_install_names)"
)
ONLY_ASKS = re.compile(r"-(E|MM?|fsyntax-only|dump\w+|-?print-.*|-version)")


class Driver:
    def __init__(self, tools: Path, language: str, arguments: Sequence[str]) -> None:
        self.tools, self.language = tools, language
        self.plan: dict[str, Any] = json.loads((tools / "plan.json").read_text())
        self.flags: list[str] = []
        self.inputs: list[tuple[str | None, list[str]]] = []
        """Sources with their languages, and among them what goes to the linker."""
        self.output: str | None = None
        self.needs_cxx = language == "c++"
        forced = None
        for words in grouped(arguments):
            word = words[0]
            if word.startswith("-o") and not word.startswith("-opt"):
                self.output = "".join(words)[2:]
            elif word.startswith("-x"):
                forced = X_LANGUAGES.get("".join(words)[2:])
                self.flags += words
            elif SUPPLIED.fullmatch("".join(words)):
                self.needs_cxx |= "++" in "".join(words)
            elif not OVERRULED.fullmatch(word):
                self.sort(words, forced)

    def sort(self, words: list[str], forced: str | None) -> None:
        if FOR_THE_LINKER.fullmatch(words[0]):
            self.inputs.append((None, words))
        elif words[0].startswith("-") and words[0] != "-":
            self.flags += words
        else:
            kind = forced or LANGUAGES.get(Path(words[0]).suffix)
            self.inputs.append((self.language if kind == "c" and not forced else kind, words))

    def run(self) -> None:
        sources = [(kind, words[0]) for kind, words in self.inputs if kind]
        if not self.inputs or any(map(ONLY_ASKS.fullmatch, self.flags)):
            kind = sources[0][0] if sources else self.language
            output = ["-o", self.output] if self.output else []
            return call([*self.compiler(kind), *(name for _, name in sources), *output])
        (self.tools / "used").touch()
        stop = next((flag for flag in ("-S", "-c") if flag in self.flags), None)
        self.flags = [flag for flag in self.flags if flag not in ("-S", "-c")]
        with TemporaryDirectory(dir=self.tools) as scratch:
            for kind, name in sources if stop else ():
                suffix = ".s" if stop == "-S" else ".o"
                self.compile(kind, name, self.output or Path(name).stem + suffix, scratch)
            if not stop:
                self.link(scratch)
        return None

    def compiler(self, kind: str) -> list[str]:
        own = self.plan["compilers"][kind]
        as_cxx = ["-x", "c++"] if kind == "c++" and "-x" not in self.flags else []
        # Or the executable would differ with the folder that it was built in.
        names = f"-ffile-prefix-map={self.tools.parent}=."
        return [own["program"], *self.flags, *own["flags"], *own["headers"], names, *as_cxx]

    def compile(self, kind: str, source: str, output: str, scratch: str) -> None:
        command, is_text = self.compiler(kind), output.endswith(".s")
        if kind == "asm":
            return call([*command, "-Qunused-arguments", "-c", source, "-o", output])
        if not self.plan["stages"]:
            return call([*command, "-S" if is_text else "-c", source, "-o", output])
        if {"-MD", "-MMD"} & set(self.flags):
            command += [] if "-MF" in self.flags else ["-MF", str(Path(output).with_suffix(".d"))]
            command += [] if {"-MT", "-MQ"} & set(self.flags) else ["-MQ", output]
        opt, llc = self.plan["stages"]
        call([*command, "-c", "-emit-llvm", source, "-o", f"{scratch}/front.bc"])
        call([*opt, f"{scratch}/front.bc", "-o", f"{scratch}/optimised.bc"])
        form = "-filetype=asm" if is_text else "-filetype=obj"
        return call([*llc, form, f"{scratch}/optimised.bc", "-o", output])

    def link(self, scratch: str) -> None:
        inputs = []
        for number, (kind, words) in enumerate(self.inputs):
            if kind:
                self.compile(kind, words[0], f"{scratch}/{number}.o", scratch)
            inputs += [f"{scratch}/{number}.o"] if kind else words
            self.needs_cxx |= kind == "c++"
        libraries = [*self.plan["libraries"], *["-lc++"] * self.needs_cxx]
        call([*self.plan["linker"], *inputs, *libraries, "-o", self.output or "a.out"])


def grouped(arguments: Sequence[str]) -> Iterator[list[str]]:
    words = iter(arguments)
    for word in words:
        if word.startswith("@") and Path(word[1:]).is_file():
            yield from grouped(shlex.split(Path(word[1:]).read_text()))
        else:
            yield [word, next(words, "")] if TAKES_A_VALUE.fullmatch(word) else [word]


def call(command: Sequence[str]) -> None:
    if status := subprocess.run(command).returncode:
        sys.exit(status if status > 0 else f"{Path(command[0]).name}: error: signal {-status}")


if __name__ == "__main__":
    Driver(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]).run()
