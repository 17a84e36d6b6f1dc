import random
from math import log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from orchestrator.results.statistics import median_interval, paired_ratio, ratio_interval, shift
from tests.support.synthetic import launches

seeded = settings(derandomize=True, deadline=None, max_examples=60)
times = st.floats(1e-3, 1e12)
DISTRIBUTIONS = {
    "normal": (lambda r: r.gauss(100, 5), 100),
    "skewed": (lambda r: r.expovariate(1), log(2)),
    "heavy tail": (lambda r: r.paretovariate(1), 2),
}


@pytest.mark.parametrize("n", [6, 17, 60])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_95_percent_intervals_cover_about_95_percent(name, n):
    draw, truth = DISTRIBUTIONS[name]
    rng = random.Random(f"{name}{n}")
    intervals = [median_interval(draw(rng) for _ in range(n)) for _ in range(2000)]
    assert 0.935 < sum(each.low <= truth <= each.high for each in intervals) / 2000 < 0.985


def test_ratio_intervals_cover_and_stay_tight_while_the_device_drifts():
    rng = random.Random(0)

    def pair():
        drift = rng.uniform(1, 3)
        return 4 * drift * rng.lognormvariate(0, 0.03), drift * rng.lognormvariate(0, 0.03)

    intervals = [ratio_interval(pair() for _ in range(30)) for _ in range(1500)]
    assert 0.935 < sum(each.low <= 4 <= each.high for each in intervals) / 1500 < 0.975
    assert max(each.margin for each in intervals) < 0.08


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
@pytest.mark.parametrize("n", [11, 12, 20, 101, 5000])
def test_the_interval_is_the_narrowest_with_that_confidence(n, confidence):
    rank = median_interval(range(1, n + 1), confidence).low
    assert 1 - 2 * binom.cdf(rank - 1, n, 0.5) >= confidence > 1 - 2 * binom.cdf(rank, n, 0.5)


@seeded
@given(st.lists(times, min_size=1))
def test_an_interval_holds_its_median_and_needs_six_values(values):
    estimate = median_interval(values)
    assert estimate == median_interval(reversed(values))
    if len(values) < 6:
        assert estimate.low is estimate.high is None
    else:
        assert min(values) <= estimate.low <= estimate.value <= estimate.high <= max(values)


@seeded
@given(st.lists(st.tuples(times, times), min_size=6))
def test_swapping_sides_inverts_a_ratio(pairs):
    value, low, high = ratio_interval(pairs)
    assert low <= value <= high
    assert ratio_interval((b, a) for a, b in pairs) == pytest.approx((1 / value, 1 / high, 1 / low))


def test_launches_pair_by_round_and_not_by_position():
    slow, fast = launches([20, 40, 60, 80]), launches([10, 20, 30, 40])
    assert paired_ratio(slow[1:], fast[::-1]).value == 2
    assert paired_ratio(slow[:2], fast[2:]) is None


def test_a_step_in_time_is_a_shift_and_scatter_is_not():
    assert shift([100] * 10 + [110] * 10) == pytest.approx(1.1)
    assert shift([100, 130, 90] * 8) is None
