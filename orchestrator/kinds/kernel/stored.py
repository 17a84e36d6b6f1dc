"""A stored kernel, linked with today's harness: to be timed again, or to check its successor."""

from pathlib import Path

from orchestrator.devices.jobs import Contender, Oracle
from orchestrator.display.units import listed
from orchestrator.harness.inputs import with_own_scratch
from orchestrator.harness.link import link_kernel
from orchestrator.kinds.kernel.record import contender_of, oracle_of
from orchestrator.kinds.kind import Stored
from orchestrator.results.store.documents import read_document
from orchestrator.results.store.objects import object_path
from orchestrator.schema.build import Build, Target
from orchestrator.schema.kernel import Buffer, Kernel, Signature
from orchestrator.schema.layout import Layout
from orchestrator.schema.results import Artifacts
from orchestrator.system.files import cache_dir, write_atomically


def stored_code(results: Path, artifacts: Artifacts, build: Build) -> tuple[Kernel, Path]:
    """Returns a stored kernel and its object. Raises StoreError if either was pruned."""
    kernel = read_document(object_path(results, artifacts.kernel), Kernel)
    return kernel, object_path(results, build.object_sha256)


def relink(stored: Stored, target: Target) -> Contender:
    layout = stored.read(stored.artifacts.layout, Layout)
    executable = _link(stored, stored.build, layout, target)
    threads = stored.result.case.threads
    return contender_of(layout, stored.path, executable, _oracle(stored, target), threads)


def against_old_outputs(old: Stored, new: Stored, target: Target) -> Contender:
    """Returns the new code, on the old case's inputs and held to the old case's outputs."""
    signature = new.read(new.artifacts.layout, Layout).signature
    layout = with_own_scratch(old.read(old.artifacts.layout, Layout), signature)
    executable = _link(new, new.build, layout, target)
    threads = new.result.case.threads
    return contender_of(
        layout, old.path, executable, _oracle(old, target), threads, source="the old build"
    )


def changed_arguments(old: Stored, new: Stored) -> str | None:
    """Says why the two do not compute the same thing, if their arguments show that."""
    before, after = (each.read(each.artifacts.layout, Layout).signature for each in (old, new))
    if _sizes(before) != _sizes(after):
        return (
            f"It took {_in_words(before)} and now takes {_in_words(after)}, so it does another job."
        )
    if new.artifacts.oracle and _places(before) != _places(after):
        return (
            "Its buffers were renamed, moved or given other roles, and it has no reference, so "
            "its outputs cannot be held to the old ones."
        )
    return None


def _job_buffers(signature: Signature) -> list[Buffer]:
    return [buffer for buffer in signature.buffers if buffer.role != "scratch"]


def _sizes(signature: Signature) -> list[tuple[str, int]]:
    return sorted((buffer.dtype, buffer.elements) for buffer in _job_buffers(signature))


def _in_words(signature: Signature) -> str:
    buffers = [f"{b.name} {b.dtype}{list(b.shape)}" for b in _job_buffers(signature)]
    return listed(buffers) if buffers else "no buffer"


def _places(signature: Signature) -> list[object]:
    """Returns all that a layout's regions and outputs rest on, but for scratch buffers' sizes."""
    places: list[object] = [signature.returns]
    for buffer in signature.buffers:
        is_scratch = buffer.role == "scratch"
        places.append(buffer.name if is_scratch else buffer.model_dump(exclude={"init"}))
    return places


def _oracle(stored: Stored, target: Target) -> Oracle | None:
    artifacts = stored.artifacts
    if not (artifacts.oracle and artifacts.oracle_layout):
        return None
    layout = stored.read(artifacts.oracle_layout, Layout)
    executable = _link(stored, artifacts.oracle, layout, target)
    return oracle_of(layout, executable, artifacts.oracle_threads)


def _link(stored: Stored, build: Build, layout: Layout, target: Target) -> Path:
    # The linker goes by a file's suffix, and stored files have none.
    named = cache_dir() / "objects" / f"{build.object_sha256}.o"
    content = stored.path(build.object_sha256).read_bytes()
    if not named.is_file() or named.read_bytes() != content:
        write_atomically(named, content)
    return link_kernel(named, build.convention, layout, target)
