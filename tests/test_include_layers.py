"""The part of `make lint` that keeps C's includes pointing down."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.folders import write_folder

CHECK = Path(__file__).parents[1] / ".ci" / "include_layers.py"
PYPROJECT = """
    [tool.importlinter]
    root_package = "app"
    [[tool.importlinter.contracts]]
    type = "layers"
    layers = ["top", "left | right", "bottom"]
"""


@pytest.mark.parametrize(
    ("header", "finding"),
    [
        ("generated.h", None),
        ("../own.h", None),
        ("../../bottom/c/os.h", None),
        ("../../top/os.h", "left includes from top, which is not a lower layer"),
        ("../../bottom/../top/os.h", "left includes from top, which is not a lower layer"),
        ("../../right/os.h", "left includes from right, which is not a lower layer"),
        ("../../../tests/os.h", "../../../tests/os.h is outside the package"),
    ],
)
def test_an_include_may_lead_only_within_its_folder_or_down(tmp_path, header, finding):
    source = f'#include <stdio.h>\n#  include "{header}"\n'
    folder = write_folder(tmp_path, "p", {"pyproject.toml": PYPROJECT, "app/left/c/a.c": source})
    done = subprocess.run([sys.executable, CHECK], cwd=folder, capture_output=True, text=True)
    expected = (1, f"app/left/c/a.c:2: {finding}\n") if finding else (0, "")
    assert (done.returncode, done.stdout) == expected
