import pytest

from orchestrator.results.rows import rows_of
from orchestrator.results.tables.sweeps import best_of
from orchestrator.schema.errors import InputError
from orchestrator.schema.metrics import metrics_of_one_call
from orchestrator.schema.results import Health, Launch
from tests.support import synthetic
from tests.support.synthetic import launches, result, run, variants

BASE = result(4000, variant="opt0_llc0")


def last_row(*results, **options):
    return rows_of([run(results)], **options)[-1]


def kinds(row):
    return [caution.kind for caution in row.cautions]


def near(value):
    return pytest.approx(value, rel=0.01)


def test_a_row_has_time_speedup_and_roofline():
    row = last_row(*variants())
    assert row.low_ns < row.median_ns == near(200) and row.median_ns < row.high_ns
    assert row.speedup_low < row.speedup == near(20) and row.speedup < row.speedup_high
    assert (row.roofline.level, row.roofline.predicted_ns) == ("L1", near(120))
    assert row.roofline.efficiency == near(0.6)
    assert (row.rounds, row.vectorized, row.warnings) == (20, True, ())


def test_another_baseline_can_be_named():
    assert last_row(*variants(), baseline="opt0_llc3").speedup == near(5)
    with pytest.raises(InputError, match="Did you mean 'opt0_llc3'"):
        last_row(*variants(), baseline="opt0llc3")


def test_another_series_pairs_only_through_its_own_baseline_launches():
    alone = last_row(BASE, result(series="resumed"))
    assert (alone.speedup, kinds(alone)) == (None, ["unpaired"])
    resumed = result(series="resumed", baseline_launches=launches(2000))
    assert last_row(BASE, resumed).speedup == near(10)
    other = result(variant="opt0_llc3")
    assert last_row(other, resumed, baseline="opt0_llc3").speedup is None


def test_a_wrong_answer_has_no_numbers_and_is_no_baseline():
    wrong = result(
        variant="opt0_llc0", status="wrong_answer", launches=launches(9), series="series"
    )
    failed, good = rows_of([run([wrong, result()])])
    assert failed.median_ns is failed.speedup is failed.roofline is failed.rounds is None
    assert (good.median_ns, good.speedup) == (near(200), None)


def test_an_emulated_row_has_a_prediction_but_no_efficiency():
    row = last_row(*variants(0.01, emulated=True))
    assert (row.emulated, row.speedup, row.roofline.origin) == (True, near(20), "profile")
    assert row.roofline.efficiency is None
    assert row.warnings == ()


def test_spoiled_rounds_are_left_out_while_six_clean_ones_remain():
    times = [900.0] * 14 + [200.0] * 6
    row = last_row(BASE, result(launches=launches(times, spoiled=range(14))))
    assert (row.median_ns, row.speedup, row.rounds, row.spoiled_rounds) == (200, near(20), 6, 14)
    assert kinds(row) == ["rounds left out"]
    row = last_row(BASE, result(launches=launches(times, spoiled=range(15))))
    assert (row.median_ns, row.rounds) == (900, 20)
    assert "spoiled rounds (throttled)" in row.warnings[0]


def test_a_spoiled_baseline_marks_the_speedup():
    row = last_row(result(4000, variant="opt0_llc0", spoiled=range(20)), result())
    assert "speed-up rests on spoiled rounds" in row.warnings[0]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"noise": 0.4, "ns": 400}, "the time is ±"),
        ({"rounds": 5}, "Too few rounds"),
        ({"launches": launches([200.0] * 10 + [216.0] * 10)}, "late rounds took +8%"),
        ({"ns": 100}, "Beats its roof: it reaches 120%"),
        ({"health": (Health(), Health(low_power_mode=True))}, "Low Power Mode"),
        ({"health": (Health(on_battery=True),)}, "battery"),
        ({"health": (Health(thermal_pressure=2),)}, "thermal pressure"),
        ({"health": (Health(throttle_flags=0x4),)}, "throttling"),
        ({"health": (Health(load=6.5),)}, "High load: 6.5 on 4 cores"),
        ({"warnings": ("Could not pin.",)}, "Could not pin."),
    ],
)
def test_a_doubtful_result_gets_one_warning(fields, words):
    (warning,) = last_row(BASE, result(**fields)).warnings
    assert words in warning


def test_a_healthy_result_near_its_roof_gets_none():
    health = Health(load=1.2, thermal_pressure=0, on_battery=False, throttle_flags=0x50000)
    row = last_row(BASE, result(116, health=(health,)))
    assert row.roofline.efficiency > 1
    assert row.warnings == ()


def test_counters_are_given_for_one_call():
    metrics = metrics_of_one_call({"cycles": 9000, "instructions": 18000}, calls=20)
    counted = Launch(round=0, calls=10, batch_ns=(2000, 2000), metrics=metrics)
    row = last_row(result(launches=(counted,)))
    assert (row.cycles, row.instructions) == (450, 900)


def test_toolchains_have_their_own_baselines_and_a_paired_ratio():
    rows = rows_of([run(variants(llvm="17") + variants(0.8, llvm="21"))])
    assert rows[3].llvm_speedup is None
    assert (rows[7].speedup, rows[7].llvm_speedup) == (near(20), near(1.25))
    assert rows[7].llvm_baseline == "17"


def test_a_merge_keeps_the_later_result_and_never_pairs_across_runs():
    old, new = run(), run([result(150)], day=1)
    rows = rows_of([new, old])
    assert [row.run_id for row in rows] == [old.info.run_id] * 3 + [new.info.run_id]
    assert (rows[-1].median_ns, rows[-1].speedup) == (near(150), None)


def test_a_merge_says_when_it_replaces_a_good_result_or_a_failure():
    good, bad = run([result()]), run([result(status="crashed")], day=1)
    (row,) = rows_of([good, bad])
    assert row.status == "crashed"
    assert f"replaces a good result of run {good.info.run_id}" in row.warnings[0]
    (row,) = rows_of([good, bad, run([result()], day=2)])
    assert f"replaces a failure (crashed) of run {bad.info.run_id}" in row.warnings[0]


def test_one_name_on_unlike_hardware_is_kept_apart():
    other = run([result(300)], devices=[synthetic.device(cpu_name="Synthetic-B2")], day=1)
    first, second = rows_of([run([result()]), other])
    assert (first.device, second.device) == ("board (1)", "board (2)")
    assert "(1) has CPU Synthetic-A1; (2) has CPU Synthetic-B2" in second.warnings[0]
    assert second.roofline.efficiency == near(0.4)


def test_a_sweep_names_the_fastest_tile_and_the_best_rate():
    times = {(1024, 8): 300, (1024, 16): 200, (1024, 32): 200.2, (4096, 8): 700, (4096, 16): 900}
    results = [result(ns, params={"N": n, "T": t}, noise=0.01) for (n, t), ns in times.items()]
    small, large, rate = best_of(rows_of([run(results)]))
    assert {small.params["T"], *(tie["T"] for tie in small.ties)} == {16, 32}
    assert (large.by, large.params, large.ties) == ("time", {"N": 4096, "T": 8}, ())
    assert (rate.by, rate.params, rate.work_per_s) == ("rate", large.params, near(4096 / 700e-9))


def test_emulated_times_pick_no_winner():
    results = [result(t, params={"T": t}, emulated=True) for t in (8, 16)]
    assert best_of(rows_of([run(results)])) == ()
