import pytest

from orchestrator.ceilings.memory import remember, remembered
from tests.support import synthetic

FACTS = synthetic.device().facts
CEILINGS = (synthetic.ceilings(),)


@pytest.fixture(autouse=True)
def _one_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("ORCH_CALIBRATION", raising=False)
    remember("../board", FACTS, CEILINGS)


def test_ceilings_outlive_an_upgrade_of_the_system():
    assert remembered("../board", FACTS.model_copy(update={"os_release": "7"})) == CEILINGS


@pytest.mark.parametrize("change", [{"cpu_name": "B2"}, {"hostname": "b"}, {"max_mhz": 3000.0}])
def test_another_machine_under_the_same_name_has_none(change):
    assert remembered("../board", FACTS.model_copy(update=change)) is None


def test_quick_figures_never_replace_full_ones(monkeypatch):
    monkeypatch.setenv("ORCH_CALIBRATION", "quick")
    assert remembered("../board", FACTS) is None
    remember("../board", FACTS, (synthetic.ceilings("assumed"),))
    monkeypatch.delenv("ORCH_CALIBRATION")
    assert remembered("../board", FACTS) == CEILINGS


@pytest.mark.parametrize("damage", [b"", b"\xff", b'{"ceilings": []}'])
def test_a_damaged_file_counts_as_none(tmp_path, damage):
    (file,) = (tmp_path / "ceilings").iterdir()
    file.write_bytes(damage)
    assert remembered("../board", FACTS) is None


def test_a_changed_figure_counts_as_none(tmp_path):
    (file,) = (tmp_path / "ceilings").iterdir()
    file.write_text(file.read_text().replace('"cores": 1', '"cores": 2'))
    assert remembered("../board", FACTS) is None
