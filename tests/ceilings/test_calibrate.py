from pytest import approx

from orchestrator.ceilings.table import render_ceilings
from tests.support import synthetic


def test_calibrating_gives_this_machine_a_roofline(orch, tmp_path):
    env = {"ORCH_CACHE_DIR": str(tmp_path / "cache"), "ORCH_CALIBRATION": "quick"}
    assert "Run orch calibrate" in orch("roofline", env=env, status=2).stderr

    rows = orch("calibrate", "--format", "json", env=env).rows
    first = rows[0]
    assert (first["device"], first["dtype"], first["cores"]) == ("this-machine", "f32", 1)
    assert {"f32", "f16", "i8"} <= {row["dtype"] for row in rows}
    assert [*first["read_bytes_per_s"]][-1] == "DRAM"

    (row,) = orch("roofline", "--intensity", "1e6", "--format", "json", env=env).rows[-1:]
    assert row["origin"] == "measured"
    assert row["attainable_macs_per_s"] == approx(first["peak_macs_per_s"])


def test_the_table_and_the_csv_hold_every_level():
    ceilings = {"board": (synthetic.ceilings(),)}
    table = render_ceilings(ceilings, {}, "table").splitlines()
    assert ["L2", "1", "MiB", *["40.0"] * 6] in [line.split() for line in table]
    header, *lines = render_ceilings(ceilings, {}, "csv").splitlines()
    assert dict(zip(header.split(","), lines[1].split(","), strict=True))["size_bytes"] == "1048576"
