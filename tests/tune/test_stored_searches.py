"""Searches and winners of every format open whole. See ../store/fixtures/README.md."""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.runner.plan import make_plan
from orchestrator.schema.request import Request
from orchestrator.toolchain.llvm import open_llvms
from orchestrator.tune.journal import Journal, finished_journals
from orchestrator.tune.result import result_of
from tests.support import synthetic

FIXTURES = Path(__file__).parents[1] / "store" / "fixtures"
VERSIONS = sorted(path.parent for path in FIXTURES.glob("*/tune.json"))
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda path: path.name)


@each_version
def test_a_stored_search_gives_the_row_that_it_gave(folder):
    for then in json.loads((folder / "tune.json").read_text())["rows"]:
        (journal,) = finished_journals(folder / "results", {then["kernel"]})
        now = result_of(journal).model_dump(mode="json")
        del then["message"]  # Its wording may improve.
        assert {key: now[key] for key in then} == then


def test_a_search_of_format_2_keeps_its_kind_and_its_launches_metrics():
    journals = map(Journal.read, (FIXTURES / "v2/results/tuning").glob("*.jsonl"))
    by_kind = {journal.start.case.kind: journal for journal in journals}
    assert by_kind.keys() == {"kernel", "program"}
    launches = by_kind["program"].state.last("fresh").results[0].launches
    assert len(launches) == 40 and all(each.metrics["peak_rss_bytes"] > 0 for each in launches)


@each_version
def test_a_runs_page_shows_a_stored_search(folder, tmp_path, orch):
    shutil.copytree(folder / "results/tuning", tmp_path / "results/tuning")
    synthetic.save(tmp_path / "results", synthetic.run([synthetic.result(kernel="doubled")]))
    orch("report", "--html", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert 'id="tuning"' in page and "REPEATS=1" in page and "wrong_answer" in page


def test_released_winners_are_stale_only_once_the_kernel_has_changed(tmp_path):
    kernels = shutil.copytree(FIXTURES / "v2/kernels", tmp_path / "kernels")
    request = Request(kernels=(str(kernels),), tuned=str(FIXTURES / "v2/tuned.yaml"))
    plan = make_plan(request)
    assert [each.params["REPEATS"] for each in plan.benchmarks] == [1, 1]
    assert plan.notices(open_llvms(plan.llvm_specs)) == []

    for path in kernels.glob("*/*.c"):
        path.write_text(path.read_text() + "int unused;\n")
    notices = make_plan(request).notices(())
    assert len(notices) == 2 and all("the kernel has changed" in each for each in notices)
