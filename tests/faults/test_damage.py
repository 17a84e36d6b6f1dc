"""What a power cut leaves in the cache or on a device is noticed and replaced."""

import pytest

from tests.support.damage import flip, lose_mode, scene_in, swap, zero


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with scene_in(tmp_path_factory.mktemp("damage")) as made:
        yield made


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [("cache/builds/link/*/*/program", swap), ("cache/digests/*", flip), ("device/*", lose_mode)],
)
def test_one_file_is_harmed(scene, pattern, harm):
    scene.check(pattern, 0, [harm])


@pytest.mark.parametrize("data_only", [True, False])
def test_uploads_full_of_zeros_are_sent_again(scene, data_only):
    scene.restore()
    whole = {path: path.read_bytes() for path in scene.files("device/*")}
    data = scene.files("cache/data/*")
    contents = [path.read_bytes() for path in data]
    harmed = [path for path in whole if whole[path] in contents or not data_only]
    for path in (*harmed, *data):
        zero(path, None)
    assert scene.run_in(scene.live) == scene.first
    assert f"uploading {len(harmed)} files" in scene.last.stderr
    assert {path: path.read_bytes() for path in whole} == whole
