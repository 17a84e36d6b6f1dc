"""After any one file is damaged or edited, a run gives the statuses of a run from nothing."""

import pytest

from tests.support.damage import HARMS, PIECES, renumber, scene_in

# By kind, or the many files of the builds would crowd out the rest.
SEEDS = {
    "sources/*/**/*": 6,
    "cache/builds/ask/*/**/*": 4,
    "cache/builds/cc/*/**/*": 4,
    "cache/builds/clang/*/**/*": 5,
    "cache/builds/opt/*/**/*": 4,
    "cache/builds/llc/*/**/*": 4,
    "cache/builds/link/*/**/*": 6,
    "cache/data/*": 5,
    "cache/digests/*": 3,
    "cache/ceilings/*": 1,
    "cache/**/*": 4,
    "device/*": 20,
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with scene_in(tmp_path_factory.mktemp("damage")) as made:
        yield made


@pytest.mark.parametrize(
    ("pattern", "seed"), [(each, seed) for each, count in SEEDS.items() for seed in range(count)]
)
def test_one_file_is_harmed(scene, pattern, seed):
    scene.check(pattern, seed, HARMS)


@pytest.mark.parametrize("name", PIECES)
def test_an_edit_of_the_same_size_makes_the_right_kernel_wrong(scene, name):
    assert scene.check(f"sources/right/{name}", 0, [renumber])[0] == ("right", "wrong_answer")
