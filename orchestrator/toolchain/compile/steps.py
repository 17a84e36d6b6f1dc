"""One cached run of an LLVM tool on one text."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Source
from orchestrator.toolchain.cache import cached, files_named_in, read_depfile
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.stages import run_stage

# The user's source goes by this name, so that no path of theirs gets into an object.
SOURCE_STEM = "orch-source"


@dataclass
class Steps:
    """The steps of one build, and the record that they leave."""

    llvm: Llvm
    source: Source
    flags: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def record(self, tool: str, flags: Sequence[str]) -> None:
        self.flags[tool] = (*self.flags.get(tool, ()), *flags)

    def run(self, tool: str, flags: Sequence[str], files: Mapping[str, str], output: str) -> Path:
        """Runs `tool` on the first of `files`, name to text, with the others beside it."""
        program = self.llvm.tool(tool)
        flags = [
            self._anchored(flag, before) for before, flag in zip(["", *flags], flags, strict=False)
        ]

        def make(folder: Path) -> list[Path]:
            for name, text in files.items():
                (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            printed = run_stage(tool, [program, *flags, next(iter(files)), "-o", output], folder)
            if not (folder / output).is_file():
                raise BuildError(f"{tool} wrote no output. Check its flags: {' '.join(flags)}")
            (folder / "printed.txt").write_text(printed, encoding="utf-8")
            for name in files:
                (folder / name).unlink()
            depfile = folder / "headers.d"
            return read_depfile(depfile) if depfile.exists() else []

        key = [self.llvm.info.digest, flags, files_named_in(flags), dict(files), output]
        try:
            folder = cached(tool, key, make)
        except BuildError as error:
            named = re.sub(rf"(\./)?{SOURCE_STEM}\.\w+", lambda _: self.source.path, str(error))
            raise BuildError(named) from None
        printed = read_text(folder / "printed.txt")
        for feature in re.findall(r"'(\S+)' is not a recognized feature", printed):
            self.notes.append(f"This target has no feature '{feature}', so it was ignored.")
        return folder / output

    def _anchored(self, flag: str, before: str) -> str:
        """Tools run elsewhere, so a relative path is sought beside the source, then from here."""
        prefix = re.match(r"-I|-.*=|@", flag)
        option = prefix[0] if prefix else ""
        name = flag.removeprefix(option)
        names_folder = option == "-I" or before in ("-I", "-isystem", "-iquote")
        is_written = before == "-MF" or re.search("output|record", option)
        names_file = re.fullmatch(r"[^-].*\.\w+", name) and not flag.startswith("-D")
        if name and not is_written and (names_folder or names_file):
            for base in (Path(self.source.path).parent, Path()):
                path = (base / name).absolute()
                if os.path.isdir(path) if names_folder else os.path.isfile(path):
                    return f"{option}{path}"
        return flag


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="surrogateescape")
