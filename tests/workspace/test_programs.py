"""`program.yaml`, and what `-k` finds."""

import shutil

import pytest

from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.kinds.kind import Reading
from orchestrator.kinds.points import find_named, load_points
from orchestrator.schema.errors import InputError
from orchestrator.schema.request import Request
from orchestrator.workspace.kernels.lookup import lasting_name
from tests.support.folders import script, write_folder
from tests.support.kernels import write_kernel


def load_subjects(names, **options):
    points = load_points(find_named(names), Reading(Request(**options)))
    return [point.benchmark().subject for point in points]


def loaded(tmp_path, manifest, **files):
    files = {"program.yaml": manifest, "main.c": "", "note.txt": "", **files}
    return load_subjects([str(write_folder(tmp_path, "p", files))])[0]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("argv: [1]", "give just one of 'source', 'build' and 'prebuilt'"),
        ("source: main.c\nbuild: make", "give just one of"),
        ("source: src/*.c", "no file matches 'src/*.c'"),
        ("source: main.c\nfiles: note.text", "Did you mean 'note.txt'?"),
        ("source: main.c\nargs: [1]", "Did you mean 'argv'?"),
        ("source: main.c\ntiming: {pattern: 'took (.*)', unit: s}", "no group for the time"),
        ("source: main.c\ntiming: {pattern: '(', unit: s}", "no regular expression"),
        ("source: main.c\ntiming: {pattern: '(?P<value>1)'}", "'unit' is missing"),
        ("source: main.c\ntiming: googlebench", "Did you mean 'google-benchmark'?"),
        ("source: main.c\nlibs: [openblas]", "devices have nothing installed"),
        ("source: main.c\nrequires: [dotprod]", "Linux calls 'dotprod' 'asimddp'"),
        ("source: main.c\nparams: {N: 1}\nmacros: [M]", "there is no param 'M'"),
        ("source: main.c\nvariants: {a: {cc: gcc, opt: -O2}}", "Give its flags as 'cflags'"),
        ("prebuilt: note.txt", "is no 64-bit executable"),
        ("prebuilt: {arm64-linux: note.txt}", "no such key"),
    ],
)
def test_a_bad_manifest_names_its_line_and_the_fix(tmp_path, manifest, words):
    with pytest.raises(InputError, match=r"program\.yaml:\d") as raised:
        loaded(tmp_path, manifest)
    assert words in str(raised.value)


def test_a_prebuilt_file_must_be_for_the_platform_that_names_it(tmp_path):
    elf = b"\x7fELF\x02" + bytes(13) + b"\x3e\x00"
    with pytest.raises(InputError, match="is for x86_64-linux"):
        loaded(tmp_path, "prebuilt: {aarch64-linux: bench}", bench=elf)


@pytest.mark.parametrize(
    ("keys", "macros"), [("", {"TILE": "4"}), ("macros: [N]", {"N": "9"}), ("macros: []", {})]
)
def test_a_param_that_is_passed_as_an_argument_is_no_macro(tmp_path, keys, macros):
    manifest = f"source: main.c\nparams: {{N: 9, TILE: 4}}\nargv: -n ${{N * 2}}\n{keys}"
    program = loaded(tmp_path, manifest)
    assert (program.argv, program.macros) == (("-n", "18"), macros)


def test_a_build_gets_nothing_that_an_earlier_one_or_a_run_left(tmp_path):
    left = ("main.o", "bench", "build/CMakeCache.txt", "build/x", ".git/x", "out/2026/run.json")
    program = loaded(tmp_path, "build: make\nexecutable: bench", **dict.fromkeys(left, ""))
    assert set(program.build_files) == {"main.c", "note.txt"}


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("blas/axpby", "blas/scal", "top"):
        write_kernel((tmp_path / "suite" / name).parent, name.rpartition("/")[2])
    script(tmp_path / "suite", "whole", "true")
    write_kernel(tmp_path / "suite/top", "inner")
    return tmp_path / "suite"


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("suite", ["axpby", "scal", "top", "whole"]),
        ("suite/blas/*", ["axpby", "scal"]),
        ("suite/**/s*", ["scal"]),
        ("vec_add_no*", ["vec_add_noalias", "vec_add_nosimd"]),
    ],
)
def test_a_folder_or_a_pattern_chooses_several_from_anywhere(suite, monkeypatch, given, names):
    assert [each.name for each in load_subjects([given])] == names
    lasting = lasting_name(given, suite.parent)
    monkeypatch.chdir(suite / "top")
    assert [each.name for each in load_subjects([lasting])] == names


def test_what_matches_nothing_is_refused(suite):
    with pytest.raises(InputError, match="No kernel or program matches 'suite/z"):
        load_subjects(["suite/z*"])


def test_what_takes_kernels_alone_passes_over_programs(suite):
    assert [each.name for each in load_kernels(["suite"])] == ["axpby", "scal", "top"]
    with pytest.raises(InputError, match="whole is a whole program"):
        load_kernels(["suite/whole"])


def test_all_has_the_users_programs_but_not_the_bundled_ones(suite):
    shutil.copytree(suite / "whole", "kernels/whole")
    assert [each.name for each in load_subjects(["all"]) if not each.dtype] == ["whole"]


def test_only_what_uses_threads_is_swept(suite):
    subjects = load_subjects(["vec_add", "matmul_threads"], threads=(2, 4))
    assert [each.threads for each in subjects] == [1, 2, 4]
    with pytest.raises(InputError, match="'threads: openmp' or 'threads: own'"):
        load_subjects(["vec_add"], threads=(2,))
