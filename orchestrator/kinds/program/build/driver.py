"""`$CC`, `$CXX` and `$AR` of a program's own build. They compile with a variant's tools.

Usage: driver.py TOOLS (c | c++ | ar) ARGUMENT...

TOOLS/plan.json names the tools and the variant's flags, which come last so that they win. As in
ccache, an object is reused if the preprocessed source and the flags are the same. Each call leaves
a record in TOOLS/calls. The driver starts once for every file, so it imports nothing of orch's.
"""

import hashlib
import json
import marshal
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkstemp
from typing import Any

LANGUAGES = {
    ".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".C": "c++", ".c++": "c++",
    ".S": "asm", ".s": "asm",
}  # fmt: skip
X_LANGUAGES = {"c": "c", "c++": "c++", "assembler": "asm", "assembler-with-cpp": "asm"}
TAKES_A_VALUE = re.compile(
    r"-(o|x|[IDULluT]|M[FTQ]|i(nclude|macros|system|quote|dirafter|sysroot)|X\w+|mllvm|arch|target"
    r"|framework|install_name|-param)"
)
FOR_THE_LINKER = re.compile(r"-[lLT].*|-Wl,.*|-Xlinker|-(shared|dynamiclib|rdynamic|framework|u)")
SUPPLIED_LIBRARY = re.compile(r"-l(omp|gomp|iomp5|stdc\+\+|c\+\+|atomic|gcc(_s)?)")
# The variant chooses these, and the device the rest.
OVERRULED = re.compile(
    r"-O.*|-m(arch|cpu|tune)=native|-flto(=.*)?|-(arch|isysroot|static.*|stdlib=.*|s)"
    r"|-Wl,-(search_paths_first|headerpad_max_install_names)"
)
MAKES_NO_CODE = re.compile(r"-(E|MM?|fsyntax-only|dump\w+|-?print-.*|-version)")
# With these, a compiler reads or writes files that the preprocessor's output does not show.
UNCACHEABLE_FLAG = re.compile(
    r"@|-(B|MJ|Wa,|-config|include-pch)|-(?![DUIWi]|fno-)[^=]*"
    r"(profile|coverage|plugin|load|module|specs|save-|dump|split-dwarf|stack-usage|time-trace)"
)
LINE_MARKER = re.compile(rb'^# \d+ "(.*)"[ \d]*$', re.MULTILINE)
# In inline assembly, the name follows the quotes and backslashes of C's strings.
ASSEMBLER_INCLUDE = re.compile(rb'\.(?:incbin|include)[\s"\\]+([^"\\\n]*)', re.IGNORECASE)


class Driver:
    """One call of a tool by the build."""

    def __init__(self, tools: Path, language: str) -> None:
        self.tools, self.language = tools, language
        self.plan: dict[str, Any] = json.loads((tools / "plan.json").read_text())
        self.flags: list[str] = []
        self.inputs: list[tuple[str | None, list[str]]] = []
        """Sources with their languages and, with no language, the linker's arguments, in order."""
        self.output: str | None = None
        self.needs_cxx = language == "c++"
        self.record: dict[str, list[str]] = {
            key: [] for key in ("read", "linker_arguments", "written", "cache_keys")
        }
        """The fields of `Call` in calls.py."""

    def run(self, arguments: Sequence[str]) -> None:
        words = list(self.expanded(arguments))
        if self.language == "ar":
            self.archive(arguments, words)
        else:
            self.parse(words)
            self.compile_and_link()
        descriptor, _ = mkstemp(dir=self.tools / "calls")
        with os.fdopen(descriptor, "w") as file:
            json.dump({"tool": self.language, "cwd": str(Path.cwd()), **self.record}, file)

    def expanded(self, arguments: Sequence[str]) -> Iterator[str]:
        """Yields the arguments, with each response file replaced by its contents."""
        for word in arguments:
            if word.startswith("@") and os.path.isfile(word[1:]):
                self.record["read"].append(word[1:])
                yield from self.expanded(shlex.split(Path(word[1:]).read_text()))
            else:
                yield word

    def archive(self, arguments: Sequence[str], words: Sequence[str]) -> None:
        call([*self.plan["archiver"], *arguments])
        files = [word for word in words if os.path.isfile(word)]
        self.record["read"] += files
        if words and re.fullmatch(r"-?[A-Za-z]*[qr][A-Za-z]*", words[0]):
            self.record["written"] += files[:1]

    def parse(self, arguments: Sequence[str]) -> None:
        forced_language = None
        for words in grouped(arguments):
            word = words[0]
            if word.startswith("-o") and not word.startswith("-opt"):
                self.output = "".join(words)[2:]
            elif word.startswith("-x"):
                forced_language = X_LANGUAGES.get("".join(words)[2:])
                self.flags += words
            elif SUPPLIED_LIBRARY.fullmatch("".join(words)):
                self.needs_cxx |= "++" in "".join(words)
            elif OVERRULED.fullmatch(word):
                continue
            elif FOR_THE_LINKER.fullmatch(word):
                self.inputs.append((None, words))
            elif word.startswith("-") and word != "-":
                self.flags += words
            else:
                self.inputs.append((forced_language or self.language_of(word), words))

    def language_of(self, name: str) -> str | None:
        """Tells a source's language by its suffix. `$CXX` takes a `.c` file for C++."""
        language = LANGUAGES.get(Path(name).suffix)
        return self.language if language == "c" else language

    def compile_and_link(self) -> None:
        sources = [(language, words[0]) for language, words in self.inputs if language]
        if not self.inputs or any(map(MAKES_NO_CODE.fullmatch, self.flags)):
            compiler = self.compiler(sources[0][0] if sources else self.language)
            output = ["-o", self.output] if self.output else []
            call([*compiler, *(name for _, name in sources), *output])
            return
        last_stage = next((flag for flag in ("-S", "-c") if flag in self.flags), None)
        self.flags = [flag for flag in self.flags if flag not in ("-S", "-c")]
        with TemporaryDirectory(dir=self.tools) as scratch:
            if not last_stage:
                self.link(scratch)
                return
            suffix = ".s" if last_stage == "-S" else ".o"
            for language, name in sources:
                self.compile(language, name, self.output or Path(name).stem + suffix, scratch)

    def compiler(self, language: str) -> list[str]:
        """Returns the compiler's command with all its flags, but no input or output."""
        own = self.plan["compilers"][language]
        # Or the executable would differ with the folder that it was built in.
        names = f"-ffile-prefix-map={self.tools.parent}=."
        command = [own["program"], *self.flags, *own["flags"], *own["headers"], names]
        if language == "c++" and "-x" not in self.flags:
            command += ["-x", "c++"]
        return command

    def compile(self, language: str, source: str, output: str, scratch: str) -> None:
        """Compiles one source, or takes its object and its warnings from the cache."""
        self.record["written"].append(output)
        key = self.cache_key(language, source, output)
        if key and restore(Path(self.plan["objects"], key), output):
            return
        commands = self.commands(language, source, output, scratch)
        warnings = b"".join(call(command) for command in commands)
        # A file that was edited meanwhile would put the new object under the old key.
        if key and os.path.isfile(output) and key == self.cache_key(language, source, output):
            store(Path(self.plan["objects"], key), output, warnings)

    def commands(self, language: str, source: str, output: str, scratch: str) -> list[list[str]]:
        compiler = [*self.compiler(language), *self.depfile_flags(output)]
        is_text = output.endswith(".s")
        if language == "asm":
            return [[*compiler, "-Qunused-arguments", "-c", source, "-o", output]]
        if not self.plan["stages"]:
            return [[*compiler, "-S" if is_text else "-c", source, "-o", output]]
        opt, llc = self.plan["stages"]
        form = "-filetype=asm" if is_text else "-filetype=obj"
        return [
            [*compiler, "-c", "-emit-llvm", source, "-o", f"{scratch}/front.bc"],
            [*opt, f"{scratch}/front.bc", "-o", f"{scratch}/optimised.bc"],
            [*llc, form, f"{scratch}/optimised.bc", "-o", output],
        ]

    def depfile_flags(self, output: str) -> list[str]:
        """Names the depfile and its target, which the compiler would derive from another `-o`."""
        flags = []
        if {"-MD", "-MMD"} & set(self.flags):
            if not any(flag.startswith("-MF") for flag in self.flags):
                flags += ["-MF", str(Path(output).with_suffix(".d"))]
            if not any(flag.startswith(("-MT", "-MQ")) for flag in self.flags):
                flags += ["-MQ", output]
        return flags

    def cache_key(self, language: str, source: str, output: str) -> str | None:
        """Returns a hash of all that decides the object, or None if that cannot be known.

        It runs the preprocessor, which also writes the depfile that the build asked for.
        """
        if source == "-" or source.startswith("/dev/") or not os.path.isfile(source):
            return None
        compiler = self.compiler(language)
        command = [*compiler, *self.depfile_flags(output), "-E", source]
        preprocessed = subprocess.run(command, capture_output=True)
        text = preprocessed.stdout or Path(source).read_bytes()
        flags = [*compiler[1:], *(flag for stage in self.plan["stages"] for flag in stage[1:])]
        named = sorted(files_named_in(flags))
        embedded = [os.fsdecode(name) for name in ASSEMBLER_INCLUDE.findall(text)]
        self.record["read"] += [source, *headers_in(text), *named, *embedded]
        if preprocessed.returncode or language == "asm" or output == "-":
            return None
        if embedded or any(map(UNCACHEABLE_FLAG.match, flags)):
            return None
        contents = [sha256(text), *(sha256(Path(name).read_bytes()) for name in named)]
        key = sha256(json.dumps([flags, output.endswith(".s"), contents]).encode())
        self.record["cache_keys"].append(key)
        return key

    def link(self, scratch: str) -> None:
        """Compiles the sources among the inputs, and links. A link is never cached."""
        inputs = []
        for number, (language, words) in enumerate(self.inputs):
            if language:
                self.compile(language, words[0], f"{scratch}/{number}.o", scratch)
                inputs.append(f"{scratch}/{number}.o")
            else:
                inputs += words
            self.needs_cxx |= language == "c++"
        libraries = list(self.plan["libraries"])
        if self.needs_cxx:
            libraries.append("-lc++")
        output = self.output or "a.out"
        call([*self.plan["linker"], *inputs, *libraries, "-o", output])
        self.record["linker_arguments"] += inputs
        self.record["written"].append(output)


def grouped(arguments: Sequence[str]) -> Iterator[list[str]]:
    """Yields each argument, together with its value if that is a word of its own."""
    words = iter(arguments)
    for word in words:
        yield [word, next(words, "")] if TAKES_A_VALUE.fullmatch(word) else [word]


def files_named_in(flags: Sequence[str]) -> set[str]:
    """Returns the existing files that flags name, such as a profile or a list of functions."""
    inputs = (words for words in grouped(flags) if not re.match(r"-(D|M|Wp,-M)", words[0]))
    parts = (part for words in inputs for part in (words[-1], *re.split("[=,@]", words[-1])))
    return {part for part in parts if os.path.isfile(part)}


def headers_in(preprocessed: bytes) -> list[str]:
    """Returns the files that the line markers name. They are spelt as C strings."""
    names = set(LINE_MARKER.findall(preprocessed))
    return [os.fsdecode(name.decode("unicode_escape").encode("latin-1")) for name in names]


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def store(entry: Path, output: str, warnings: bytes) -> None:
    """Writes a cache entry: a checksum on the first line, then the object and its warnings."""
    body = marshal.dumps((Path(output).read_bytes(), warnings))
    partial = entry.with_suffix(f".{os.getpid()}")
    partial.write_bytes(f"{sha256(body)}\n".encode() + body)
    partial.replace(entry)


def restore(entry: Path, output: str) -> bool:
    """Repeats a compilation from its cache entry. Returns False if that is missing or damaged."""
    if not entry.exists():
        return False
    checksum, _, body = entry.read_bytes().partition(b"\n")
    if checksum != sha256(body).encode():
        return False
    content, warnings = marshal.loads(body)
    Path(output).write_bytes(content)
    # A configure script may decide by them.
    sys.stderr.buffer.write(warnings)
    return True


def call(command: Sequence[str]) -> bytes:
    """Runs a tool, and passes on and returns its stderr. If the tool fails, the driver exits."""
    finished = subprocess.run(command, stderr=subprocess.PIPE)
    sys.stderr.buffer.write(finished.stderr)
    sys.stderr.flush()
    if status := finished.returncode:
        sys.exit(status if status > 0 else f"{Path(command[0]).name}: error: signal {-status}")
    return finished.stderr


if __name__ == "__main__":
    Driver(Path(sys.argv[1]), sys.argv[2]).run(sys.argv[3:])
