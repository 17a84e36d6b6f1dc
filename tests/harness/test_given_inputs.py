"""Inputs from `.npy` files and from the reference's `inputs`."""

import numpy as np
import pytest

from orchestrator.harness.data import data_path
from orchestrator.harness.layout import lay_out
from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.schema.errors import InputError
from tests.support.kernels import DOUBLED, write_kernel

BLOCK = np.dtype([("scale", "<f2"), ("quants", "i1", 2)])


def first_input(tmp_path, array=None, inputs="", dtype="f32", shape=(2, 2)):
    init = {} if array is None else {"init": {"file": "a${N}.npy"}}
    args = [
        {"name": "a", "dtype": dtype, "shape": [*shape], **init},
        {"name": "c", "dtype": "f32", "shape": [*shape], "role": "out"},
    ]
    folder = write_kernel(tmp_path, "k", args=args, reference=f"{DOUBLED}\n{inputs}")
    if isinstance(array, bytes):
        (folder / "a1000.npy").write_bytes(array)
    elif array is not None:
        np.save(folder / "a1000.npy", array)
    layout = lay_out(load_kernels([str(folder)])[0])
    assert {trial.data[0] for trial in layout.trials} <= {layout.regions[0].data}
    return data_path(layout.regions[0].data).read_bytes()


@pytest.mark.parametrize(
    "array",
    [
        np.array([[1, 2], [3, 4]], "f4"),
        np.array([1, 2, 3, 4]),
        np.array([[1, 2], [3, 4]], ">f8"),
        np.asfortranarray([[1.0, 2], [3, 4]]),
    ],
    ids=["as it is", "flat integers", "big-endian doubles", "column-major"],
)
def test_a_file_as_numpy_saves_it(tmp_path, array):
    assert first_input(tmp_path, array) == np.array([1, 2, 3, 4], "f4").tobytes()


def test_quantised_blocks_go_as_their_bytes(tmp_path):
    blocks = np.array([(1.0, (-1, 2))], BLOCK)
    assert first_input(tmp_path, blocks, dtype="u8", shape=(4,)) == b"\x00\x3c\xff\x02"


def test_the_reference_gets_a_seeded_generator_and_the_params(tmp_path):
    inputs = 'def inputs(rng, N):\n    return {"a": rng.integers(N, size=4)}'
    expected = np.random.default_rng(0).integers(1000, size=4).astype("f4").tobytes()
    assert first_input(tmp_path, inputs=inputs) == expected


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"array": np.zeros((1, 4))}, "the shape [1, 4]"),
        ({"array": np.full(4, 300), "dtype": "i8"}, "values that i8 cannot hold"),
        ({"array": np.full(4, 0.5), "dtype": "u32"}, "values that u32 cannot hold"),
        ({"array": np.full(4, 1e6), "dtype": "f16"}, "values that f16 cannot hold"),
        ({"array": b"1,2,3,4"}, "Write it with numpy.save"),
        ({"array": b""}, "Write it with numpy.save"),
        ({"array": np.array([None] * 4)}, "Write it with numpy.save"),
        ({"inputs": 'def inputs(rng):\n    return {"c": 0}'}, "'c', which is no input buffer"),
        ({"inputs": "def inputs(rng):\n    return [1]"}, "Return {name: array}"),
        ({"inputs": "def inputs(rng):\n    1 / 0"}, "reference.py:5: ZeroDivisionError"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(tmp_path, given, words):
    with pytest.raises(InputError) as raised:
        first_input(tmp_path, **given)
    assert words in str(raised.value)
