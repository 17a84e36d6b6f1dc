"""The HTML page: of a real run, and of synthetic ones in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from orchestrator.page.runs import write_page
from orchestrator.results.store.runs import read_run
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import ignore
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.nightly.baselines import Night, save_night, stored_changes
from tests.support import synthetic
from tests.support.command import need

SECTIONS = [
    "attention", "comparison", "speedups", "rooflines", "history", "health", "loops", "provenance"
]  # fmt: skip
HOSTILE = '"></text></svg><x-planted>{{7*7}}' + "W" * 80
_CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
    "--allow-file-access-from-files", "--dump-dom",
]  # fmt: skip


def sections_of(path):
    found = re.findall(r'<section id="(\w+)">(.*?)</section>', path.read_text(), re.DOTALL)
    return {id: " ".join(html.unescape(re.sub("<[^>]*>", " ", t)).split()) for id, t in found}


def page_of(tmp_path, runs, changes=(), shown=-1):
    for run in runs:
        synthetic.save(tmp_path / "results", run)
    write_page(tmp_path / "page.html", tmp_path / "results", [runs[shown]], changes, ignore)
    return sections_of(tmp_path / "page.html")


def nights_with_a_step(**fields):
    def night(day):
        build = synthetic.build(object_sha256=synthetic.digest(str(day >= 5)))
        base = synthetic.result(4000, **{**fields, "variant": "opt0_llc0"})
        return synthetic.run(
            [base, synthetic.result(250 if day >= 5 else 200, build=build, **fields)], day=day
        )

    return [night(day) for day in range(9)]


def regression(**fields):
    numbers = {"ratio": 1.25, "ratio_low": 1.2, "ratio_high": 1.3}
    return Change(**{**dict(synthetic.case()), **numbers, **fields}, verdict="regression")


def test_a_real_run_fills_every_section_and_outlives_its_objects(orch, tmp_path):
    variants = "--variant", "opt0_llc0", "--variant", "opt3_llc3"
    orch("run", *variants, "--budget", "0.01", "--results", "elsewhere")
    (folder,) = tmp_path.glob("elsewhere/2*")
    orch("report", folder, "--html", "new/page.html")
    page = sections_of(tmp_path / "new/page.html")
    assert list(page) == SECTIONS
    assert "opt3_llc3" in page["speedups"]
    assert "GMAC/s" in page["rooflines"]
    assert re.search("opt0_llc0 scalar .*Loop:.*add", page["loops"])
    assert folder.name in page["provenance"]

    shutil.rmtree(tmp_path / "elsewhere/objects")
    orch("report", folder, "--html", "new/page.html")
    assert "no longer stored" in sections_of(tmp_path / "new/page.html")["loops"]


def test_a_folder_of_links_to_runs_has_its_own_history(orch, tmp_path):
    (tmp_path / "chosen").mkdir()
    for night, run in enumerate(nights_with_a_step()):
        synthetic.save(tmp_path / "all", run)
        if night >= 5:
            (tmp_path / "chosen" / run.info.run_id).symlink_to(tmp_path / "all" / run.info.run_id)
    orch("report", "--results", "chosen", "--html", "chosen.html")
    orch("report", "--results", "all", "--html", "all.html")
    assert "+25%" in sections_of(tmp_path / "all.html")["history"]
    assert "+25%" not in sections_of(tmp_path / "chosen.html")["history"]


def test_it_opens_with_the_gravest_concern(tmp_path):
    results = [
        synthetic.result(4000, variant="opt0_llc0", noise=0.3),
        synthetic.result(60),
        synthetic.result(500, variant="opt3_llc0", spoiled=range(20)),
        *synthetic.variants(device="down", status="unreachable", message="no route"),
    ]
    change = regression(basis="rerun", build_changes=(("LLVM", "17", "18"),), loop_diff=("+nop",))
    attention = page_of(tmp_path, [synthetic.run(results)], [change])["attention"]
    assert re.search("Regressions.*Failures.*spoiled rounds.*roofline allows.*Noisy", attention)
    assert "Time +25% (+20% to +30%), paired rerun. Build: LLVM 17 → 18." in attention
    assert "+nop" in attention
    assert attention.count("no route") == 1


def test_emulated_times_get_no_bar_roofline_or_history(tmp_path):
    page = page_of(tmp_path, nights_with_a_step(device="qemu", emulated=True))
    assert "Nothing" in page["attention"]
    assert "emulated" in page["comparison"]
    assert not any("qemu" in page[id] for id in ("speedups", "rooflines", "history"))


def test_emulated_rows_and_verdicts_show_counts_in_place_of_times(tmp_path):
    results = [synthetic.counted(4000, variant="opt0_llc0"), synthetic.counted(1000)]
    change = Change(
        **dict(synthetic.case()), emulated=True, verdict="regression", basis="instructions",
        ratio=2, old_ns=777, new_ns=777, old_instructions=500, new_instructions=1000,
    )  # fmt: skip
    page = page_of(tmp_path, [synthetic.run(results)], [change])
    assert "1,000 4.00× fewer right" in page["comparison"] and "777" not in page["comparison"]
    assert "500 instr. 1,000 instr. +100% exact" in page["comparison"]
    assert "Instructions +100% (exact)." in page["attention"]


def test_the_verdicts_mark_emulated_times_and_new_cases_that_fail(tmp_path):
    changes = [
        Change(**dict(synthetic.case(device="q")), presence="new", status="ok", emulated=True),
        Change(**dict(synthetic.case(device="pi")), presence="new", status="unreachable"),
    ]
    verdicts = page_of(tmp_path, [synthetic.run()], changes)["comparison"]
    assert "q / vec_add N=1024 / opt3_llc3 new emulated" in verdicts
    assert "pi / vec_add N=1024 / opt3_llc3 failing" in verdicts


def test_a_recent_step_needs_attention(tmp_path):
    page = page_of(tmp_path, nights_with_a_step())
    assert "2025-01-06 +25%, 200 ns to 250 ns. Code changed" in page["history"]
    assert "orch compare" in page["attention"]


def test_an_old_runs_page_knows_nothing_of_later_runs(tmp_path):
    history = page_of(tmp_path, nights_with_a_step(), shown=3)["history"]
    assert "4 runs" in history
    assert "Code changed" not in history


def test_report_shows_a_nights_verdicts_until_a_later_run_replaces_the_result(tmp_path):
    night, later = synthetic.run(), synthetic.run(day=1)
    change = regression()
    night, later = (read_run(synthetic.save(tmp_path, each)) for each in (night, later))
    save_night(night.path, Night(threshold=0.03, changes=(change,)))
    assert stored_changes([night], ignore) == [change]
    assert stored_changes([night, later], ignore) == []


def test_with_many_kernels_each_is_still_on_the_page(tmp_path):
    results = [each for n in range(30) for each in synthetic.variants(kernel=f"kernel{n}")]
    page = page_of(tmp_path, [synthetic.run(results), synthetic.run(results, day=1)])
    for id in ("comparison", "speedups", "history", "loops"):
        assert "24 more" in page[id]
        assert len(set(re.findall(r"kernel\d+", page[id]))) == 30


def test_a_folder_is_no_place_for_the_page(tmp_path):
    with pytest.raises(InputError, match="this is a folder"):
        write_page(tmp_path, tmp_path, [synthetic.run()], (), ignore)


def seen_in(tmp_path, frame):
    """What a page of the tests' own, which frames `page.html`, writes into its <output>."""
    shutil.copy(Path(__file__).with_name(frame), tmp_path)
    flags = [*_CHROMIUM_FLAGS, f"--user-data-dir={tmp_path}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [need("chromium"), *flags, (tmp_path / frame).as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom, re.DOTALL)[1]))


def test_a_suites_page_leads_with_a_summary_that_sorts_and_filters(tmp_path):
    times = {"k1": 90_000, "k2": 800, "k10": 7, "k3": 1200}
    results = [synthetic.result(kernel="broken", params={}, status="crashed")] + [
        synthetic.result(ns, kernel=name, params={}, variant=variant)
        for name, ns in times.items()
        for variant in ("opt0_llc0", "opt3_llc3")
    ]
    assert [*page_of(tmp_path, [synthetic.run(results)])] == ["summary", *SECTIONS]
    assert seen_in(tmp_path, "sorting_frame.html") == [
        ["k1", "k3", "k2", "k10", "broken"],
        ["k10", "k2", "k3", "k1", "broken"],
        ["broken", "k1", "k2", "k3", "k10"],
    ]


def test_in_a_narrow_browser_it_fits_fetches_nothing_and_keeps_names_as_text(tmp_path):
    names = dict.fromkeys(("device", "kernel", "variant"), HOSTILE)
    failure = synthetic.result(device="other", status="crashed", message=HOSTILE)
    runs = nights_with_a_step(**names)
    runs.append(synthetic.run([*runs[-1].results, failure], day=9, notices=(HOSTILE,)))
    page_of(tmp_path, runs, [regression(**names, reason=HOSTILE, loop_diff=(HOSTILE,))])
    seen = seen_in(tmp_path, "narrow_frame.html")
    assert seen["windowWidth"] == 390
    assert seen["overflow"] == 0
    assert seen["cutOff"] == []
    assert seen["references"] == ["data:,"]
    assert seen["planted"] == 0
    assert HOSTILE in seen["headings"]
    assert seen["rowsAfterFilter"] == ["other vec_add N=1024 opt3_llc3"]
    assert not re.search(r"url\((?!#)|@import", (tmp_path / "page.html").read_text())
