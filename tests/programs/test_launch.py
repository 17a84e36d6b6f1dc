"""What a launch is given and what is expected of it: variables, cores, files, status and rates."""

import json
import os
import sys
from pathlib import Path

import pytest

from orchestrator.schema.errors import InputError
from tests.support.folders import BEST, faults, measured, script, write_folder

RATE = "timing: {pattern: 'speed (?P<value>[0-9.]+)', unit: %s}"


def test_a_launch_gets_the_stated_variables_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCH_WEBHOOK", "sesame")
    monkeypatch.setenv("OMP_DYNAMIC", "true")
    manifest = """
        params: {N: 4}
        env: {OMP_SCHEDULE: "dynamic,${N}", OMP_PROC_BIND: spread, EMPTY: "", ODD: "$(x) 'y'"}
        variants: {own: {env: {OMP_SCHEDULE: static}}}
    """
    folder = script(tmp_path, "p", f"env >{tmp_path}/seen-$OMP_SCHEDULE", manifest)
    usual, own = measured(folder)
    given = {"EMPTY": "", "ODD": "$(x) 'y'", "OMP_PROC_BIND": "spread", "OMP_SCHEDULE": "dynamic,4"}
    assert (usual.env, own.env) == (given, given | {"OMP_SCHEDULE": "static"})
    for row in (usual, own):
        lines = (tmp_path / f"seen-{row.env['OMP_SCHEDULE']}").read_text().splitlines()
        seen = dict(line.split("=", 1) for line in lines)
        for name in ("PATH", "HOME", "TMPDIR", "PWD", "SHLVL", "_"):  # The last three are sh's.
            seen.pop(name, None)
        assert seen == row.env | {"ORCH_THREADS": "1", "OMP_NUM_THREADS": "1"}


def test_merged_output_a_text_and_a_status_are_checked(tmp_path):
    both = "echo one; echo two >&2; echo three"
    for name, text in (("merged", "one\ntwo\nthree\n"), ("reordered", "one\nthree\ntwo\n")):
        write_folder(tmp_path, name, {"ref.txt": text})
    rows = measured(
        script(tmp_path, "merged", f"{both}; exit 1", "expect: {output: ref.txt, status: 1}"),
        script(tmp_path, "has", both, "expect: {contains: [two, three]}"),
        script(tmp_path, "reordered", both, "expect: {output: ref.txt}"),
        script(tmp_path, "lacks", both, "expect: {contains: Solution Validates}"),
        script(tmp_path, "succeeds", both, "expect: {status: 1}"),
    )
    assert not faults(rows[:2])
    assert [(row.status, row.message.splitlines()[0]) for row in rows[2:]] == [
        ("wrong_answer", "output, line 2, has 'two', but 'three' is expected."),
        ("wrong_answer", "its output does not contain 'Solution Validates'."),
        ("wrong_answer", "exited with status 0, but 1 is expected."),
    ]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("files: [../a/in.txt, ../b/in.txt]", "both need the name 'in.txt'"),
        ("files: ../a/in.txt\nstdin: ../b/in.txt", "both need the name 'in.txt'"),
        ("expect: {output: run.sh, stderr: run.sh}", "Keep either"),
        ("expect: {status: 256}", "from 0 to 255"),
        ("env: [A=1]", "Give 'NAME: value' pairs"),
        ("threads: openmp\nenv: {OMP_NUM_THREADS: 4}", "--threads sets this"),
        ("root: ..", "copied for 'build', and there is none"),
        (RATE % "GFLOPS", "end in /s"),
    ],
)
def test_a_manifest_that_cannot_be_honoured_is_refused(tmp_path, manifest, words):
    write_folder(tmp_path, ".", {"a/in.txt": "a", "b/in.txt": "b"})
    with pytest.raises(InputError, match=rf"program.yaml:\d.*{words}"):
        measured(script(tmp_path, "p", "true", manifest))


def test_files_stay_private_and_a_launch_finds_nothing_of_the_one_before(tmp_path):
    body = """
        [ "$(ls -ld . data | cut -c 1-10 | xargs)" = "drwx------ -rwx------" ] || exit 1
        mkdir kept kept/deep && touch kept/deep/file && chmod 0 kept/deep && chmod 500 kept data .
    """
    write_folder(tmp_path, "p", {"data": f"private to {tmp_path}"})
    (row,) = measured(script(tmp_path, "p", body, "files: data"), rounds=2)
    assert row.status == "ok", row.message
    workdir = Path(os.environ["ORCH_WORKDIR"])
    kept = [*workdir.glob("orch-*"), *tmp_path.glob("results/objects/*/*")]
    kept += Path(os.environ["ORCH_CACHE_DIR"]).glob("builds/copy/*")
    newest = [each for each in kept if each.stat().st_ctime >= (tmp_path / "p").stat().st_ctime]
    assert len(newest) >= 6 and not [each for each in newest if each.stat().st_mode & 0o077]


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs two Linux cores")
def test_a_program_gets_all_the_cores_only_if_it_starts_threads_of_its_own_accord(tmp_path):
    source = """
        #define _GNU_SOURCE
        #include <pthread.h>
        #include <sched.h>
        #include <stdio.h>
        static void *rest(void *nothing) { return nothing; }
        int main(int count, char **words) {
          pthread_t thread;
          cpu_set_t own;
          if (count > 1 && !pthread_create(&thread, 0, rest, 0)) pthread_join(thread, 0);
          sched_getaffinity(0, sizeof own, &own);
          printf("%d\\n", CPU_COUNT(&own));
        }
    """
    write_folder(tmp_path, ".", {"main.c": source})
    common = "source: ../main.c\ntiming: {pattern: '(?P<value>.+)', unit: ns}\n"
    manifests = {"serial": "", "starts": "argv: [x]", "told": "argv: [x]\nthreads: own"}
    folders = [
        write_folder(tmp_path, n, {"program.yaml": common + m}) for n, m in manifests.items()
    ]
    serial, starts, told = measured(*folders, variants=BEST)
    assert (serial.median_ns, serial.cores, told.median_ns, told.cores) == (1, None, 1, None)
    assert starts.median_ns == starts.cores > 1 and "in parallel" in starts.notes[-1]


def test_a_google_benchmark_that_has_no_time_is_a_skipped_row(tmp_path):
    entries = [
        {"name": "sort", "family_index": 0, "real_time": 10},
        {"name": "sort", "family_index": 1, "real_time": 20},
        {"name": "sve", "family_index": 2, "skipped": True, "skip_message": "no SVE"},
    ]
    body = f"echo '{json.dumps({'benchmarks': entries})}' >\"${{1#*=}}\""
    folder = script(tmp_path, "p", body, "timing: google-benchmark")
    rows = [*measured(folder), *measured(folder, kernels=(f"{folder}/sve",))]
    skipped = ("p/sve", "skipped", None, "it skipped itself: no SVE")
    assert [(row.kernel, row.status, row.median_ns, row.message) for row in rows] == [
        ("p/sort", "ok", 10, None), ("p/sort#2", "ok", 20, None), skipped, skipped,
    ]  # fmt: skip


@pytest.mark.slow
def test_a_lower_rate_is_a_regression_and_is_shown_as_a_rate_everywhere(tmp_path, orch):
    def night(speed, status, unit="tokens/s"):
        script(tmp_path, "p", "echo speed $SPEED", f"env: {{SPEED: {speed}}}\n{RATE % unit}")
        return orch("nightly", "-k", "./p", "--budget", "0.01", status=status)

    night(50, 0)
    assert "50.0 tokens/s" in orch("report").stdout
    slower = night(40, 3)
    for words in ("50.0 tokens/s  40.0 tokens/s", "rate -20%", "variable SPEED 50 → 40"):
        assert words in slower.stdout
    page = (tmp_path / "results/index.html").read_text()
    assert "-20% rate" in page and "40.0 tokens/s" in page and "SPEED=40" in page
    (row,) = orch("report", "--format", "json").rows
    assert (row["rate"], row["rate_unit"], row["median_ns"]) == (40, "tokens/s", 25e6)
    (history,) = orch("history", "--format", "json").rows
    assert (history["unit"], [*history["values"].values()]) == ("tokens/s", [50, 40])
    assert "now reports ktokens/s" in night(0.05, 1, "ktokens/s").stdout


MAIN = "int work(void);\nint main(void) { return work(); }"


@pytest.mark.slow
def test_a_build_reaches_as_far_as_its_root_in_a_tree_that_is_being_written_to(tmp_path):
    # The first variant's build writes to the user's tree, as `tee` would.
    build = f'build: date +%N >>{tmp_path}/tree/out.txt; $CC main.c ../lib/work.c -o "$OUT/b"\n'
    files = {"lib/work.c": "int work(void) { return 0; }", "out.txt": "", "bench/main.c": MAIN}
    tree = write_folder(tmp_path, "tree", files | {"bench/program.yaml": build})
    (row,) = measured(tree / "bench", variants=BEST)
    assert row.status == "build_failed" and "Give 'root: ..'" in row.message
    (tree / "bench/program.yaml").write_text(f"root: ..\n{build}")
    assert {row.status for row in measured(tree / "bench")} == {"ok"}
