"""Reading a repository's commits. Its working tree, index and refs are never written."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.schema.errors import InputError
from orchestrator.tracking.bisect.models import Suspect

# These would write beside the real index, leave files out, or start the user's programs.
_SETTINGS = (
    "core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor=false",
    "core.hooksPath=/dev/null", "log.showSignature=false",
)  # fmt: skip
# A git hook that calls orch has these set for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, file: Path) -> "Repository":
        try:
            return cls(Path(_git(file.parent, "rev-parse", "--show-toplevel")).resolve())
        except InputError as error:
            raise InputError(f"{error} Give -k a kernel that is kept in git.") from None

    def commit(self, revision: str) -> Suspect:
        try:
            found = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            name = _git(self.root, *found)
        except InputError:
            raise InputError(
                f"{self.root} has no commit '{revision}'. Check the name; a shallow clone may "
                "need git fetch --unshallow."
            ) from None
        return Suspect(name=name, title=_git(self.root, "log", "-1", "--format=%s", name, "--"))

    def between(self, good: Suspect, bad: Suspect) -> tuple[list[Suspect], list[list[int]]]:
        """The commits after `good` up to `bad`, parents first, and the numbers of their parents."""
        span = f"{good.name}..{bad.name}"
        log = _git(
            self.root, "log", "--topo-order", "--reverse", "--format=%H %P%x00%s", span, "--"
        )
        if not log or _git(self.root, "rev-list", "-1", f"{bad.name}..{good.name}", "--"):
            raise InputError(
                f"--good {good.name[:10]} does not come before --bad {bad.name[:10]}. "
                "Give an ancestor of the slow commit as --good."
            )
        entries = [line.partition("\0")[::2] for line in log.split("\n")]
        families = [(hashes.split(), title) for hashes, title in entries]
        numbers = {family[0]: number for number, (family, _) in enumerate(families)}
        return (
            [Suspect(name=family[0], title=title) for family, title in families],
            [[numbers[p] for p in family[1:] if p in numbers] for family, _ in families],
        )

    @contextmanager
    def files_at(self, commit: Suspect) -> Iterator[Path]:
        """The whole tree, since a kernel may include files from anywhere in it."""
        with TemporaryDirectory(prefix="orch-bisect-") as scratch:
            # A kernel at the root is named after this folder.
            tree = Path(scratch, "tree", self.root.name).resolve()
            index = str(Path(scratch, "index"))
            _git(self.root, "read-tree", commit.name, GIT_INDEX_FILE=index)
            _git(self.root, "checkout-index", "--all", f"--prefix={tree}/", GIT_INDEX_FILE=index)
            yield tree


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, *arguments],
            cwd=folder,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise InputError("git is not on the PATH. Install it to bisect commits.") from None
    if done.returncode:
        raise InputError(f"{folder}: git says: {done.stderr.decode(errors='replace').strip()}.")
    return done.stdout.decode(errors="replace").removesuffix("\n")
