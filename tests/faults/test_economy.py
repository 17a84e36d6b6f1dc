"""What a visit and `--help` may cost, counted and not timed."""

import subprocess
import sys

import pytest

HELP_FOR_ALL = """
import contextlib, sys
from orchestrator.cli.app import app
from orchestrator.cli.main import main
for command in [[], *([each.callback.__name__] for each in app.registered_commands)]:
    sys.argv = ["orch", *command, "--help"]
    with contextlib.suppress(SystemExit):
        main()
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize(("sizes", "cases"), [("1000", 2), ("1000,8,16,24,32,40", 12)])
@pytest.mark.sweep
def test_a_visit_takes_at_most_15_round_trips(rig, sizes, cases):
    del rig.kernels[0]
    link = rig.add_linked("board", "hold", rtt_s=0.1)
    running = rig.start("--param", f"N={sizes}", "--timeout", 600)
    running.wait_for(lambda: "board: measuring" in running.stderr, "the first series")
    # The proxy would count each heartbeat as a round trip. With none let through, the count is
    # final, and the run can end only if no case waits for the controller.
    link.one_way = True
    rig.release("board")
    assert len(running.finish(0).rows) == cases
    assert link.connections == 1
    assert 5 < link.round_trips <= 15


def test_a_second_visit_uploads_only_what_the_device_lacks(rig):
    link = rig.add_linked("board")

    def uploads():
        return {path: path.stat().st_ino for path in rig.workdir("board").iterdir()}

    rig.start().finish(0)
    held, first_bytes = uploads(), link.bytes_up
    assert "uploading" not in rig.start().finish(0).stderr
    assert uploads() == held
    programs = [path for path in held if path.read_bytes().startswith(b"\x7fELF")]
    assert link.bytes_up - first_bytes < first_bytes - sum(p.stat().st_size for p in programs)
    programs[0].write_bytes(b"cut short by a power cut")
    assert "uploading 1 file" in rig.start().finish(0).stderr


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", HELP_FOR_ALL], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "orch run [OPTIONS]" in done.stdout
    imported = set(done.stderr.split())
    assert "typer" in imported
    assert not imported & {"fabric", "paramiko", "numpy", "onnx", "matplotlib"}
