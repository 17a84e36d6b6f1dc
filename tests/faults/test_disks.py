"""Full disks, on a real tmpfs of a few megabytes."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.command import ORCH, need


@pytest.fixture
def disk(rig):
    """Mounted in a namespace of its own, which needs no root, and reached through /proc."""
    place = rig.folder / "device-disk"
    place.mkdir()
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && read -r _'
    command = [need("unshare"), "--user", "--map-root-user", "--mount", "sh", "-c", script, place]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces, to mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{place}")


def fill(disk, spare_bytes=0):
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(1 << 16))
        file.truncate(file.tell() - spare_bytes)
    return ballast


def test_on_a_device(rig, disk):
    rig.add("healthy")
    work = rig.add("full", workdir=str(disk / "work"))
    ballast = fill(disk, spare_bytes=32 << 10)
    rig.start().finish(1)
    rig.expect("healthy", ["ok"] * 4)
    rig.expect("full", ["unreachable"] * 4, f"The disk that holds {work} is full")
    rig.expect_idle()
    assert not any(work.iterdir())
    ballast.unlink()
    rig.expect_resume()


def test_under_the_results(rig, disk):
    rig.results = disk / "results"
    rig.add("board", "hold")
    rig.add("slow", "hold")
    running = rig.start("--timeout", 600)
    running.wait_for(lambda: all(map(rig.is_held, rig.devices)), "the holds")
    ballast = fill(disk)
    rig.release("board")
    error = running.finish(1).stderr
    assert "the disk is full" in error
    assert "orch run --resume" in error
    rig.expect_idle()
    for name in rig.devices:
        rig.expect(name, ["ok", "ok", "interrupted", "interrupted"], "orch run --resume")
    assert not list(rig.results.rglob("*.partial"))
    ballast.unlink()
    rig.release("slow")
    rig.expect_resume()


def test_under_the_cache(rig, disk):
    rig.add("board")
    fill(disk)
    error = rig.start(ORCH_CACHE_DIR=str(disk / "cache")).finish(1).stderr
    assert "the disk is full" in error
    assert str(disk / "cache") in error
    assert not rig.results.exists()


@pytest.mark.parametrize(("stream", "status"), [("stderr", 0), ("stdout", 1)])
def test_under_the_log_or_the_table(rig, disk, stream, status):
    rig.add("board")
    fill(disk)
    with (disk / "log").open("w") as log:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: log}
        done = subprocess.run([*ORCH, "run", *rig.arguments()], text=True, timeout=60, **streams)
    assert done.returncode == status, done.stderr
    assert "opt3_llc3" in done.stdout if status == 0 else "the disk is full" in done.stderr
    rig.expect("board", ["ok"] * 4)
