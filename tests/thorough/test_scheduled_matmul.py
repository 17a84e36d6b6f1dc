"""The transform-dialect matmul: right at any size, and the right inner loop for the boards."""

import random
import re

import pytest

from orchestrator.system.files import bundled
from tests.support.command import need_qemu
from tests.support.folders import BEST, QEMU, faults, measured

DTYPES = ("f32", "f16", "i8")
NAMES = ("M", "N", "K", "ROWS", "COLUMNS", "PANELS", "BLOCK_K", "TRANSPOSE_A")
FAR_TILES = ((2, 8, 1, 16, 1), (14, 32, 2, 64, 0), (5, 64, 1, 32, 1), (6, 16, 16, 256, 1))
SHAPES = ((1, 1, 1), (1, 70, 33), (37, 1, 65), (41, 131, 1), (6, 16, 256), (47, 83, 131))


def run(tmp_path, values, dtypes=DTYPES, **request):
    (tmp_path / "k").symlink_to(bundled("kernels") / "matmul_scheduled")
    params = {name: (value,) for name, value in zip(NAMES, values, strict=False)}
    return measured(tmp_path / "k", variants=BEST, params=params, dtypes=dtypes, **request)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_it_is_right_where_no_tile_divides(tmp_path, shape):
    tile = FAR_TILES[SHAPES.index(shape) % len(FAR_TILES)]
    assert faults(run(tmp_path, (*shape, *tile))) == {}


@pytest.mark.parametrize("seed", range(4))
def test_it_is_right_at_random_points_of_its_space(tmp_path, seed):
    pick = random.Random(seed)
    shape = [pick.randrange(2, 150) for _ in "MNK"]
    tile = pick.randrange(2, 8), pick.choice((8, 16, 64)), pick.choice((1, 2)), 64, seed % 2
    assert faults(run(tmp_path, (*shape, *tile))) == {}


@pytest.mark.parametrize("shape", [(48, 64, 64), (47, 83, 131)], ids=str)
def test_it_is_right_as_a_pi_5s_code(tmp_path, shape):
    need_qemu()
    rows = run(tmp_path, shape, inventory=QEMU)
    assert (faults(rows), {(row.cpu, row.llvm[:2]) for row in rows}) == ({}, {("cortex-a76", "21")})


@pytest.mark.parametrize(
    ("shape", "dtypes"), [((256, 256, 256), DTYPES), ((383, 509, 251), DTYPES[:2])], ids=str
)
@pytest.mark.parametrize("profile", ["raspberry-pi-5", "apple-m5"])
def test_the_inner_loop_multiplies_by_element_and_spills_nothing(orch, profile, shape, dtypes):
    sizes = [f"--param={name}={size}" for name, size in zip("MNK", shape, strict=True)]
    words = ("-k", "matmul_scheduled", "--variant=opt3_llc3", f"--profile={profile}", *sizes)
    rows = orch("explain", *words, f"--dtype={','.join(dtypes)}", "--format=json").rows
    wanted = {
        "f32": (r"fmla.*\[\d\]", 24), "f16": (r"fmla.*\[\d\]", 24), "i8": (r"sdot.*16b", 16),
    }  # fmt: skip
    assert [row["dtype"] for row in rows] == [*dtypes]
    for row in rows:
        pattern, count = wanted[row["dtype"]]
        lines = row["assembly"]
        assert sum(bool(re.search(pattern, line)) for line in lines) == count
        assert (row["stack_loads"], row["stack_stores"]) == (0, 0)
        if profile == "raspberry-pi-5":  # It starts two of them a cycle.
            assert count / 2 / row["estimated_cycles_per_iteration"] >= 0.9


def test_an_older_llvm_skips_it_and_says_which_it_needs(tmp_path):
    (row,) = run(tmp_path, (), ("f32",), llvm=("17.0.6",))
    assert (row.status, row.message[:26]) == ("skipped", "it needs LLVM 21 or newer,")
