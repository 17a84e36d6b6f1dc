"""Pages of synthetic nights in a real browser, on a desktop and on a phone."""

import re
from urllib.parse import urlsplit

import pytest

from tests.page import nights
from tests.support import synthetic

HOSTILE = '"></text></svg><x-planted>{{7*7}} #?&%' + "W" * 80
on_both_screens = pytest.mark.parametrize("screen", ["desktop", "phone"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return nights.clean_night(tmp_path_factory.mktemp("clean"))


@pytest.fixture(scope="module")
def dead(tmp_path_factory):
    return nights.dead_device(tmp_path_factory.mktemp("dead"))


@pytest.fixture(scope="module")
def ninety(tmp_path_factory):
    return nights.ninety_nights(tmp_path_factory.mktemp("ninety"))


def words_on_screen(tab):
    """The text that lies wholly within the window, below the bar at its top."""
    text = tab.evaluate("""() => {
      const top = document.querySelector("nav").getBoundingClientRect().bottom;
      const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      const range = document.createRange(), seen = [];
      while (walker.nextNode()) {
        range.selectNode(walker.currentNode);
        const box = range.getBoundingClientRect();
        const isInside = box.top >= top && box.bottom <= innerHeight && box.right <= innerWidth;
        if (isInside && walker.currentNode.parentElement.checkVisibility()) {
          seen.push(walker.currentNode.data);
        }
      }
      return seen.join(" ");
    }""")
    return " ".join(text.split())


def shown(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(f"{selector}:visible").all_inner_texts()]


def unfold(tab):
    tab.evaluate("document.querySelectorAll('details').forEach((fold) => fold.open = true)")


def cut_off(tab):
    """The boxes whose content is wider than they are, with everything unfolded."""
    unfold(tab)
    return tab.locator("html, .rows, .alarm, .diff, .card, .entry, summary, .facts").evaluate_all(
        """(boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth + 1)
          .map((box) => box.outerHTML.slice(0, 200))"""
    )


def broken_links(tab):
    """Each link of the page must lead to exactly one place in it."""
    links = tab.locator("a").evaluate_all("(all) => all.map((a) => a.getAttribute('href'))")
    ids = tab.locator("[id]").evaluate_all("(all) => all.map((each) => '#' + each.id)")
    return [link for link in links if link != "#" and ids.count(link) != 1]


@on_both_screens
def test_a_clean_night_says_so(visit, clean, screen):
    tab = visit(clean, screen)
    assert "All is well No regression and no failure in 12 cases, on pi5." in words_on_screen(tab)
    assert tab.title() == "All is well · 2025-01-02 · orch"


@on_both_screens
def test_a_dead_device_and_a_pools_dead_boards_are_on_the_first_screen(visit, dead, screen):
    words = words_on_screen(visit(dead, screen))
    assert "1 device down , 2 pool boards down" in words
    assert re.search(
        r"Unreachable 12 cases since 2025-01-02 \(1 day\) m5 / .* no route to host", words
    )
    assert "Dropped out 2 boards since 2025-01-02 (1 day) farm/a, farm/b" in words


@on_both_screens
def test_the_first_screen_says_what_where_how_much_and_since_when(visit, ninety, screen):
    words = words_on_screen(visit(ninety, screen))
    assert "2 regressions , 2 failures , 2 cases not measured Alarms in 6 of 13 cases" in words
    for alarm in (
        "Regression +1,051% time since 2025-03-26 (5 days) pi5 / smooth N=1024 / opt3_llc3",
        "Regression +600% instructions since 2025-03-26 (5 days) qemu / smooth N=1024",
        "Crashed 2 cases since 2025-03-29 (2 days) pi5 / broken N=1024",
        "Gone 2 cases new in this run pi5 / dot N=1024",
    ):
        assert alarm in words


@pytest.mark.slow
def test_in_a_flood_of_alarms_each_kind_is_in_view_and_all_are_counted(visit, tmp_path):
    crashed = synthetic.result(kernel="broken", status="crashed", message="A long story. " * 50)
    run = synthetic.run([*(synthetic.counted(9, kernel=f"k{n}") for n in range(30)), crashed])
    slower = [
        nights.alarm(each.case, run, verdict="regression", basis="stored", ratio=2 + number)
        for number, each in enumerate(run.results[:-1])
    ]
    tab = visit(nights.page_of(tmp_path, [run], slower), "phone")
    words = words_on_screen(tab)
    assert "30 regressions , 1 failure" in words
    assert re.search("k29 .*k28 .*k27 .*Crashed .*broken", words)
    tab.fill("#filter", "k0")
    assert shown(tab, ".alarm h3") == ["board / k0 N=1024 / opt3_llc3"]


@on_both_screens
def test_an_alarm_leads_to_its_history_and_its_loop_and_back(visit, ninety, screen):
    tab = visit(ninety, screen)
    tab.click(".alarm >> text=History")
    assert "+1,100%, 200 ns to 2.40 µs" in words_on_screen(tab)
    assert "The verdict's +1,051% is against the baseline run" in words_on_screen(tab)
    tab.go_back()
    tab.click(".alarm >> text=Loop")
    assert "opt3_llc3 regression +1,051% smooth N=1024" in words_on_screen(tab)
    tab.click("#loops .chosen >> text=regression")
    assert "Regression +1,051% time" in words_on_screen(tab)
    assert "fadd s0" in words_on_screen(tab)


@on_both_screens
def test_every_link_leads_somewhere_and_no_column_is_cut_off(visit, clean, dead, ninety, screen):
    for page in (clean, dead, ninety):
        tab = visit(page, screen)
        assert broken_links(tab) == []
        assert cut_off(tab) == []


def test_a_kernels_address_holds_on_another_nights_page(visit, clean, ninety):
    tab = visit(clean)
    tab.click("#comparison summary:has-text('dot N=1024') >> text=Link")
    assert urlsplit(tab.url).fragment == "kernel/dot"
    assert words_on_screen(visit(ninety, "phone", "#kernel/scale")).count("scale N=1024") == 1
    assert "dot not in this run" in words_on_screen(visit(ninety, "phone", "#kernel/dot"))
    assert "nothing at #kernel/dit" in words_on_screen(visit(ninety, "phone", "#kernel/dit"))


def test_the_filter_is_in_the_address_and_outlasts_a_link(visit, ninety):
    tab = visit(ninety)
    tab.fill("#filter", "PI5 smooth")
    tab.click("nav >> text=History")
    assert urlsplit(tab.url).fragment == "history?filter=PI5+smooth"

    tab = visit(ninety, "phone", "#history?filter=PI5+smooth")
    assert tab.input_value("#filter") == "PI5 smooth"
    assert shown(tab, "#history h3") == ["pi5 / smooth N=1024 (f32, LLVM 17.0.6)"]
    assert "Each run's time" in words_on_screen(tab)
    assert "alarms are hidden" in tab.inner_text("#filter-note")
    tab.click("text=Show all")
    assert tab.input_value("#filter") == "" and len(shown(tab, "#history h3")) > 1


def test_words_in_any_order_and_an_alarms_own_label_keep_the_alarm(visit, ninety, dead):
    tab = visit(ninety)
    subject = "pi5 / broken N=1024 / opt0_llc0, opt3_llc3"
    for words in ("broken opt3_llc3", "opt3_llc3 broken", "crashed", "failures", subject):
        tab.fill("#filter", words)
        assert shown(tab, ".alarm h3") == [subject], words
        assert shown(tab, "#history h3") == ["pi5 / broken N=1024 (f32, LLVM 17.0.6)"], words
    tab.fill("#filter", "qemu / smooth N=1024 / opt3_llc3: regression, instructions +600%")
    assert shown(tab, ".alarm h3") == ["qemu / smooth N=1024 / opt3_llc3"]
    tab.fill("#filter", "broken qemu")
    assert shown(tab, "#filter-note") == ["Nothing matches “broken qemu”. Show all"]

    tab = visit(dead)
    for words, subject in {"smooth opt3_llc3": "m5 /", "farm/b": "farm/a"}.items():
        tab.fill("#filter", words)
        assert [each[: len(subject)] for each in shown(tab, ".alarm h3")] == [subject]
    tab.fill("#filter", "")
    for what, subject in zip(shown(tab, ".alarm .what"), shown(tab, ".alarm h3"), strict=True):
        tab.fill("#filter", f"{what} {subject}")
        assert shown(tab, ".alarm h3") == [subject]


def test_a_diff_colours_only_its_changed_lines(visit, ninety):
    tab = visit(ninety)
    colours = tab.locator(".diff pre, h3").evaluate_all(
        "(all) => Object.fromEntries(all.map((e) => [e.textContent, getComputedStyle(e).color]))"
    )
    plain = colours["pi5 / smooth N=1024 / opt3_llc3"]
    _, before, removed, added, after = (colours[line] for line in nights.LOOP_DIFF)
    assert before == after == plain
    assert len({plain, removed, added}) == 3


@on_both_screens
def test_a_rooflines_type_is_readable_and_inside_its_figure(visit, ninety, screen):
    texts = visit(ninety, screen).locator("#rooflines svg:visible text").evaluate_all(
        """(all) => all.map((text) => {
          const svg = text.ownerSVGElement, frame = svg.getBoundingClientRect();
          const box = text.getBoundingClientRect(), scale = frame.width / svg.viewBox.baseVal.width;
          return {
            words: text.textContent,
            pixels: parseFloat(getComputedStyle(text).fontSize) * scale,
            isInside: box.left >= frame.left - 1 && box.right <= frame.right + 1,
          };
        })"""
    )  # fmt: skip
    assert {"opt3_llc3", "DRAM 10.0 GB/s", "smooth N=1024"} <= {text["words"] for text in texts}
    assert [text for text in texts if text["pixels"] < 10 or not text["isInside"]] == []


@on_both_screens
def test_a_point_shows_its_date_and_value_and_a_step_its_night(visit, ninety, screen):
    tab = visit(ninety, screen)
    tab.click(".alarm >> text=History")
    plot, readout = tab.locator(".chosen .plot"), tab.locator(".chosen output")
    assert plot.locator(".mark").all_inner_texts() == ["2025-03-26"]
    assert readout.inner_text().startswith("2025-03-31 03:00 · 2.40 µs")

    eleventh = {"x": plot.bounding_box()["width"] * 10.5 / nights.NIGHTS, "y": 20}
    point_at = plot.tap if screen == "phone" else plot.hover
    point_at(position=eleventh)
    assert readout.inner_text() == f"2025-01-11 03:00 · 200 ns · {synthetic.digest('10')[:10]}"
    plot.press("ArrowRight")
    assert readout.inner_text().startswith("2025-01-12")


def test_counts_failures_and_cases_that_are_gone_have_histories_too(visit, ninety):
    tab = visit(ninety, "phone")

    def history_of(words):
        tab.click(f".alarm:has-text('{words}') >> text=History")
        return shown(tab, "#history .chosen")[0]

    counted = history_of("qemu")
    assert "2025-03-31 03:00 · 5,600 instructions" in counted
    assert "2025-03-26 +600%, 800 to 5,600 instructions" in counted
    assert "777" not in counted and "The verdict" not in counted
    assert re.search("3 failed .* 2025-03-29 .* 2025-03-31 03:00 · crashed", history_of("Crashed"))
    assert "2025-03-30 03:00 · 4.00 µs" in history_of("Gone")


@pytest.mark.slow
def test_a_suites_summary_sorts_and_filters(visit, tmp_path):
    times = {"k1": 90_000, "k2": 800, "k10": 7, "k3": 1200}
    results = [synthetic.result(kernel="broken", params={}, status="crashed")] + [
        synthetic.result(ns, kernel=name, params={}, variant=variant)
        for name, ns in times.items()
        for variant in ("opt0_llc0", "opt3_llc3")
    ]
    tab = visit(nights.page_of(tmp_path, [synthetic.run(results)]), fragment="#?filter=opt3")
    table = "#summary details:has-text('All cases')"

    def kernels_after_click(column):
        tab.click(f"{table} button:text-is('{column}')")
        return shown(tab, f"{table} td:first-child")

    assert kernels_after_click("Time") == ["k1", "k3", "k2", "k10", "broken"]
    assert kernels_after_click("Time") == ["k10", "k2", "k3", "k1", "broken"]
    assert kernels_after_click("Kernel") == ["broken", "k1", "k2", "k3", "k10"]


@pytest.mark.slow
def test_hostile_names_stay_text_fit_a_phone_and_have_addresses(visit, tmp_path):
    names = dict.fromkeys(("device", "kernel", "variant"), HOSTILE)
    results = [
        synthetic.result(4000, **{**names, "variant": "opt0_llc0"}),
        synthetic.result(**names),
        synthetic.result(device="other", status="crashed", message=HOSTILE),
    ]
    runs = [synthetic.run(results, day=day, notices=(HOSTILE,)) for day in range(2)]
    change = nights.alarm(
        results[1].case, runs[1], verdict="regression", ratio=2, reason=HOSTILE,
        loop_diff=(HOSTILE,),
    )  # fmt: skip
    page = nights.page_of(tmp_path, runs, [change])
    tab = visit(page, "phone")
    tab.click(".alarm >> text=History")
    assert shown(tab, "#history .chosen h4")[0].startswith(HOSTILE)
    assert cut_off(tab) == []
    assert broken_links(tab) == []
    assert tab.locator("x-planted").count() == 0
    assert HOSTILE in shown(tab, "h3")
    assert not re.search(r"url\((?!#)|@import", page.read_text())
