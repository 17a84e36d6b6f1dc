import subprocess
import sys
from pathlib import Path

from tests.faults.rig import eventually, processes_in

REPOSITORY = Path(__file__).parents[2]


def test_its_inventory_works_and_the_board_ends_with_it_even_after_sigkill(tmp_path, orch):
    folder = tmp_path / "my board"
    command = [sys.executable, "-m", "tests.support.booted", folder]
    options = {"cwd": REPOSITORY, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as first:
        try:
            assert any("The board is up" in line for line in first.stderr)
            second = subprocess.run(command, **options)
            assert second.returncode == 1 and "up already" in second.stderr
            report = orch("doctor", "--hosts", folder / "lab.yaml", "--timeout", 900).stdout
            assert "/home/bench/" in report and "emulated" in report
            assert processes_in(folder)
        finally:
            first.kill()
    eventually(lambda: not processes_in(folder), "qemu to end")
