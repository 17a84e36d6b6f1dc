import runpy

import numpy as np

from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.workspace.inventory.load import load_inventory


def test_init_writes_an_inventory_that_lists_a_working_example(orch, tmp_path):
    outcome = orch("init", "my lab")
    assert outcome.stdout == "cd 'my lab' && orch run --hosts inventory/lab.yaml\n"
    inventory = load_inventory(tmp_path / "my lab/inventory/lab.yaml")
    example = load_kernels(inventory.kernels)[-1]
    assert example.label == "my_kernel N=1024"
    outputs = runpy.run_path(example.reference)["reference"](2.0, np.ones(1), np.ones(1))
    assert outputs["y"].tolist() == [3.0]


def test_init_never_overwrites(orch, write):
    own = write("inventory/lab.yaml", "mine")
    outcome = orch("init")
    assert own.read_text() == "mine"
    assert "kept  inventory/lab.yaml" in outcome.stderr
    assert "wrote kernels/my_kernel/kernel.yaml" in outcome.stderr


def test_init_writes_nothing_if_a_file_is_in_the_way(orch, write, tmp_path):
    write("kernels", "mine")
    assert "kernels is a file" in orch("init", status=2).stderr
    assert not (tmp_path / "inventory").exists()
