import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone

import pytest

from orchestrator.results.store.folder import RunFolder
from orchestrator.results.store.objects import list_objects, object_path, put_bytes, put_file
from orchestrator.results.store.runs import create_run, find_run, list_runs, read_run, read_runs
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.results import new_run_id
from tests.support.synthetic import START, result, run, save


def test_a_run_reads_back_as_it_was_saved(tmp_path):
    made = run()
    path = save(tmp_path, made)
    assert read_run(path) == made.model_copy(update={"path": path})


def test_ids_sort_by_time_across_zones_and_differ_at_one_instant():
    later = (START + timedelta(microseconds=1)).astimezone(timezone(timedelta(hours=-8)))
    assert new_run_id(START) < new_run_id(later)
    assert len({new_run_id(START) for _ in range(3)}) == 3


def test_any_names_get_files_of_their_own_inside_the_run(tmp_path):
    names = ["pi", "PI", "../../x", "a/b", "-rf", "$(id)", "라즈베리", "딸기", ".", "x" * 500]
    made = run([result(device=name, kernel=name, variant=name) for name in names])
    path = save(tmp_path / "results", made)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert all(file.is_relative_to(path) for file in files)
    assert len({str(file).lower() for file in files}) == 2 * len(names) + 1
    assert read_run(path) == made.model_copy(update={"path": path})


def test_saving_a_case_again_replaces_it_even_from_many_threads(tmp_path):
    folder = create_run(tmp_path, run([result()]).info)
    results = [result(100 + index) for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(folder.save_result, results))
    assert len(list((folder.path / "cases").iterdir())) == 1
    assert read_run(folder.path).results[0] in results


def test_a_missing_case_is_interrupted_or_still_to_come(tmp_path):
    folder = create_run(tmp_path, run().info)
    with folder.writing():
        assert "under way" in read_run(folder.path).results[0].message
        with pytest.raises(InputError, match="another orch"), RunFolder(folder.path).writing():
            pass
    results = read_run(folder.path).results
    assert [each.status for each in results] == ["interrupted"] * 4
    assert "orch run --resume" in results[0].message


@pytest.mark.parametrize("content", [b"", b'{"case": ', b"\xff\xfe", b"[]", b"[" * 100_000])
def test_a_damaged_case_costs_only_that_case(tmp_path, content):
    made, notices = run(), []
    path = save(tmp_path, made)
    damaged = RunFolder(path).case_path(made.results[1].case)
    damaged.write_bytes(content)
    (path / "cases" / "._twin.json").write_bytes(b"\0")
    results = read_run(path, notices.append).results
    assert [each.status for each in results] == ["ok", "invalid_output", "ok", "ok"]
    assert [notice.text.startswith(f"{damaged}: damaged") for notice in notices] == [True]


def test_damaged_and_newer_runs_are_reported_and_skipped(tmp_path):
    good, cut, newer, headless = (save(tmp_path, run(day=day)) for day in range(4))
    (cut / "run.json").write_text("{")
    (newer / "run.json").write_text('{"format_version": 99}')
    (headless / "run.json").unlink()
    notices = []
    runs = read_runs(list_runs(tmp_path), notices.append)
    assert [each.info.run_id for each in runs] == [good.name]
    for notice, words in zip(notices, ["damaged", "Upgrade orch", "cannot read"], strict=True):
        assert words in notice.text


def test_copied_folders_merge_in_time_order_and_other_things_are_no_runs(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    first, third = save(here, run(day=0)).rename(here / "renamed"), save(here, run(day=2))
    second = save(there, run(day=1))
    put_bytes(there, b"object")
    (there / "published").mkdir()
    (there / "notes.txt").touch()
    shutil.copytree(there, here, dirs_exist_ok=True)
    assert list_runs(here) == [first, here / second.name, third]


def test_a_run_is_found_by_id_prefix_folder_or_place(tmp_path):
    old, new = save(tmp_path, run()), save(tmp_path, run(day=1))
    for ref in (old.name, "20250101", str(old), "previous"):
        assert find_run(tmp_path, ref) == old
    assert find_run(tmp_path, "latest") == new
    for ref, words in {"2025": "starts 2 runs", "nope": "no run", "": "no run"}.items():
        with pytest.raises(InputError, match=words):
            find_run(tmp_path, ref)


def test_a_full_disk_names_the_fix_and_keeps_what_was_saved(tmp_path, monkeypatch):
    made = run()
    path = save(tmp_path, made)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    for write in (
        lambda: RunFolder(path).save_result(result(1)),
        lambda: create_run(tmp_path, run(day=1).info),
    ):
        with pytest.raises(StoreError, match=r"disk is full.*--results"):
            write()
    assert list(tmp_path.iterdir()) == [path]
    assert read_run(path) == made.model_copy(update={"path": path})


def test_objects_are_kept_once_checked_and_mended(tmp_path):
    (tmp_path / "kernel.o").write_bytes(b"code")
    sha256 = put_file(tmp_path, tmp_path / "kernel.o")
    assert put_bytes(tmp_path, b"code") == sha256
    path = object_path(tmp_path, sha256)
    assert list_objects(tmp_path) == {sha256: path}
    path.write_bytes(b"rust")
    with pytest.raises(StoreError, match="damaged"):
        object_path(tmp_path, sha256)
    put_bytes(tmp_path, b"code")
    assert object_path(tmp_path, sha256).read_bytes() == b"code"
    path.unlink()
    with pytest.raises(StoreError, match="pruned"):
        object_path(tmp_path, sha256)
    with pytest.raises(StoreError, match="no hash"):
        object_path(tmp_path, "../kernel.o")


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_unknown_keys_are_passed_over_and_named(tmp_path):
    made, notices = run(), []
    path = save(tmp_path, made)
    for file in path.rglob("*.json"):
        rewrite(file, lambda document: document.update(joules=1))
    rewrite(path / "run.json", lambda document: document["request"].update(pools=[2]))
    assert read_run(path, notices.append) == made.model_copy(update={"path": path})
    assert {notice.text.split("'")[1] for notice in notices} == {"joules", "pools"}


def test_an_unknown_key_excuses_no_damage_and_no_newer_format(tmp_path):
    path = save(tmp_path, run())
    damaged, newer, *_ = sorted(path.glob("cases/*.json"))
    rewrite(damaged, lambda document: document.update(joules=1, status="fine"))
    rewrite(newer, lambda document: document.update(joules=1, format_version=99))
    messages = " ".join(each.message or "" for each in read_run(path).results)
    assert f"{damaged}: damaged (status" in messages
    assert f"{newer}: written by a newer orch (format 99" in messages


@pytest.mark.parametrize(
    ("kernel", "subject"), [("conv_3x3_0123abcd", "layers"), ("conv2d", "kernels")]
)
def test_format_1_is_migrated_on_reading_and_stays_as_it_is_on_disk(tmp_path, kernel, subject):
    def to_format_1(document):
        del document["request"]["subject"]
        document["request"]["baseline"] = document.pop("baseline")
        document.update(format_version=1, joules=1)

    path = save(tmp_path, run([result(kernel=kernel)]))
    rewrite(path / "run.json", to_format_1)
    before = (path / "run.json").read_bytes()
    assert read_run(path).info.request.subject == subject
    assert (path / "run.json").read_bytes() == before


def layers_run(results, day):
    made = run(day=day)
    request = made.info.request.model_copy(update={"subject": "layers"})
    return save(
        results, made.model_copy(update={"info": made.info.model_copy(update={"request": request})})
    )


def test_a_run_of_a_networks_layers_is_latest_only_among_its_own_kind(tmp_path):
    first = layers_run(tmp_path, 0)
    assert find_run(tmp_path, "latest") == first
    old, second = save(tmp_path, run(day=1)), layers_run(tmp_path, 2)
    with pytest.raises(InputError, match="each count their own"):
        find_run(tmp_path, "previous")
    new, third = save(tmp_path, run(day=3)), layers_run(tmp_path, 4)
    for ref, path in {
        "latest": new,
        "previous": old,
        str(tmp_path): new,
        third.name: third,
    }.items():
        assert find_run(tmp_path, ref) == path
    assert find_run(tmp_path, "latest", subject="layers") == third
    assert find_run(tmp_path, "previous", subject="layers") == second


def test_latest_validates_no_run_that_it_passes_over(tmp_path, monkeypatch):
    paths = [save(tmp_path, run(day=day)) for day in range(3)]
    for day in range(3, 6):
        layers_run(tmp_path, day)
    opened = []
    monkeypatch.setattr(
        "orchestrator.results.store.runs.read_info", lambda p: opened.append(p) or p
    )
    assert [find_run(tmp_path, "latest", print)] == opened == paths[-1:]
