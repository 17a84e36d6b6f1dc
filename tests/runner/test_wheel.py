"""The wheel works outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_it_carries_every_file_of_the_package(unpacked):
    def files(root):
        found = (root / "orchestrator").rglob("*")
        return {p.relative_to(root) for p in found if p.is_file() and p.suffix != ".pyc"}

    assert files(CHECKOUT) <= files(unpacked)
    bundled = unpacked / "orchestrator" / "bundled"
    assert [path.name for path in (bundled / "inventory").iterdir()] == ["lab.yaml"]
    assert [path.name for path in (bundled / "results").iterdir()] == ["published"]


@pytest.mark.slow
def test_init_and_run_work_in_an_empty_folder(unpacked, orch, tmp_path):
    installed = {"PYTHONPATH": str(unpacked)}
    orch("init", env=installed)
    options = ("-d", "this-machine", "--variant", "opt3_llc3", "--budget", "0.01")
    outcome = orch(
        "run", "--hosts", "inventory/lab.yaml", *options, "--format", "json", env=installed
    )
    assert {row["kernel"]: row["status"] for row in outcome.rows} == {
        "vec_add": "ok",
        "my_kernel": "ok",
    }
    kept = (path.read_bytes() for path in (tmp_path / "results" / "objects").glob("*/*"))
    assert any(str(unpacked).encode() in content for content in kept)
