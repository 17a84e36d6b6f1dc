import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.harness.reference import Reference
from orchestrator.schema.errors import InputError

ORDINARY = """\
from __future__ import annotations

import pickle
import typing
from dataclasses import dataclass
from pathlib import Path

import helper


@dataclass
class Scale:
    by: Factor


Factor = int
assert Path(__file__).name == "reference.py" and __spec__.name == __name__


def reference():
    import helper as again

    assert again is helper and typing.get_type_hints(Scale) == {"by": int}
    return {"y": pickle.loads(pickle.dumps(Scale(helper.FACTOR))).by}


if __name__ == "__main__":
    raise SystemExit("run as a script")
"""


def answer_of(folder, text, factor=0, **inputs):
    folder.mkdir(exist_ok=True)
    (folder / "reference.py").write_text(text)
    (folder / "helper.py").write_text(f"FACTOR = {factor}")
    outputs = Reference(str(folder / "reference.py")).outputs(inputs, {}, {"y": ("i32", ())})
    return int(outputs["y"])


def test_references_run_as_ordinary_modules_each_with_its_own_neighbours(tmp_path):
    path, stdout = list(sys.path), sys.stdout
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: answer_of(tmp_path / str(n), ORDINARY, n), range(24)))
    assert answers == list(range(24))
    assert (sys.path, sys.stdout) == (path, stdout)
    assert not {"reference", "helper"} & sys.modules.keys()


def test_an_edit_counts_at_once(tmp_path):
    texts = [f"def reference(): return {{'y': {n}}}" for n in (1, 2)]
    assert [answer_of(tmp_path, text) for text in texts] == [1, 2]


def test_an_edit_of_a_module_beside_it_counts_at_once(tmp_path):
    (tmp_path / "reference.py").write_text("from near import Y\ndef reference(): return {'y': Y}")
    for number in (1, 2):
        (tmp_path / "near.py").write_text(f"Y = {number}")
        os.utime(tmp_path / "near.py", (0, 0))
        outputs = Reference(str(tmp_path / "reference.py")).outputs({}, {}, {"y": ("i32", ())})
        assert outputs["y"] == number


def test_the_callers_own_module_of_that_name_survives_a_failure(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "reference", pytest)
    with pytest.raises(InputError, match=r"reference\.py:1: ZeroDivisionError"):
        answer_of(tmp_path, "1 / 0")
    assert sys.modules["reference"] is pytest


def test_only_what_the_reference_prints_leaves_standard_output(tmp_path, capsys):
    text = "def reference(meet):\n    print('noise')\n    meet()\n    meet()\n    return {'y': 1}"
    barrier = threading.Barrier(2, timeout=600)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(answer_of, tmp_path, text, meet=barrier.wait)
        barrier.wait()
        print("table")
        barrier.wait()
    assert (answer.result(), *capsys.readouterr()) == (1, "table\n", "noise\n")
