"""What `make bench-check` holds against a section. The figures here are synthetic."""

import pytest

from benchmarks import __main__ as sections
from benchmarks.support import targets
from benchmarks.support.targets import Figure, report, zero_count

SLOW = Figure("a time", "9 s", "1 s", "9×", "at most 1", met=False)


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setattr(targets, "IS_TINY", True)


def test_the_full_form_shows_a_missed_time_and_fails(capsys):
    assert not report("Title", "peer", [SLOW])
    assert "MISSED" in capsys.readouterr().out


def test_the_tiny_form_neither_shows_nor_judges_a_time(tiny, capsys):
    assert report("Title", "peer", [SLOW, zero_count("uploaded again", 0)])
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("figures", "complaint"),
    [
        ([], "no figures"),
        ([zero_count("uploaded again", 2)], "uploaded again: 2, and the target is 0."),
        ([Figure("a ratio", "1 s", "0 s", "inf×")], "a ratio: this is not a number."),
    ],
)
def test_the_tiny_form_fails_on_what_no_clock_explains(tiny, capsys, figures, complaint):
    assert not report("Title", "peer", figures)
    assert complaint in capsys.readouterr().err


def test_a_section_that_does_not_run_fails_the_check(monkeypatch, capsys):
    monkeypatch.setitem(sections.MODULES, "harness", "no_such_section")
    assert sections.check(["harness"]) == 1
    assert "Broken: harness." in capsys.readouterr().out
