import pytest
from pytest import approx

from tests.support import synthetic


@pytest.mark.parametrize(
    ("profile", "published_ns", "floor_ns", "origin"),
    [("raspberry-pi-5", 213, 160, "profile"), ("apple-m5", 93, 41.7, "assumed")],
)
def test_vec_add_sits_in_l1_with_a_floor_below_its_published_time(
    orch, profile, published_ns, floor_ns, origin
):
    (row,) = orch("roofline", "-k", "vec_add", "--profile", profile, "--format", "json").rows
    assert (row["kernel"], row["params"]) == ("vec_add", {"N": 1024})
    assert (row["level"], row["bound"], row["origin"]) == ("L1", "memory", origin)
    assert row["intensity"] == approx(1 / 12)
    assert row["predicted_ns"] == approx(floor_ns, rel=0.01)
    assert row["predicted_ns"] < published_ns


def test_a_sweep_names_each_level_and_what_is_assumed(orch, tmp_path):
    sizes = "N=1024,200000,10000000"
    text = orch(
        "roofline", "--profile", "raspberry-pi-5", "--param", sizes, "--plot", "a.png"
    ).stdout
    assert [line.split()[4] for line in text.splitlines()[4:7]] == ["L1", "L3", "DRAM"]
    assert "L3: 38.4 GB/s (assumed" in text
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("intensity", "bound", "rate"), [(4.3, "memory", 43e9), (85, "compute", 850e9)]
)
def test_a_bare_peak_and_bandwidth_give_the_classic_roofline(orch, intensity, bound, rate):
    bare = ("--peak", "850G", "--bandwidth", "10e9", "--intensity", intensity)
    (row,) = orch("roofline", *bare, "--format", "json").rows
    assert (row["ridge"], row["bound"], row["attainable_macs_per_s"]) == (85, bound, approx(rate))
    assert row["predicted_ns"] is None


def test_a_run_gives_its_own_roofs_and_its_variants_as_points(orch, tmp_path):
    synthetic.save(tmp_path / "results", synthetic.run())
    (row,) = orch("roofline", "--run", "latest", "--plot", "run.svg", "--format", "json").rows
    assert (row["machine"], row["predicted_ns"], row["origin"]) == (
        "board",
        approx(120),
        "measured",
    )
    assert all(variant in (tmp_path / "run.svg").read_text() for variant in synthetic.TIMES_NS)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--peak 1G", "go together"),
        ("--peak nan --bandwidth 1G", "--peak nan"),
        ("--peak 1G --bandwidth 1G --profile apple-m1", "either"),
        ("--profile apple-m1 --intensity nan", "--intensity"),
        ("--profile apple-m1 --plot plot.gif", ".svg or .png"),
    ],
)
def test_bad_input_is_refused_before_anything_is_printed(orch, arguments, complaint):
    outcome = orch("roofline", *arguments.split(), status=2)
    assert complaint in outcome.stderr
    assert not outcome.stdout
