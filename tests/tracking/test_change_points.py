"""Steps in synthetic series."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from orchestrator.tracking.history.change_points import best_edges, level_starts, scatter


def series(*levels, noise=0.01, seed=0):
    """`levels` are pairs of a time and a number of runs."""
    times = np.concatenate([np.full(runs, float(ns)) for ns, runs in levels])
    return list(times * np.random.default_rng(seed).lognormal(0, noise, len(times)))


def test_each_step_is_found_at_its_first_run():
    assert level_starts(series((200, 30), (220, 20), (180, 25))) == [30, 50]


@pytest.mark.parametrize("runs", [8, 30, 365])
def test_noise_with_odd_nights_seldom_makes_a_step(runs):
    false = 0
    for seed in range(100):
        times = series((200, runs), noise=0.03, seed=seed)
        for night in range(seed % 7, runs, 15):
            times[night] *= 1.8
        false += bool(level_starts(times))
    assert false <= 2


def test_a_step_of_five_percent_is_nearly_always_found():
    found = (level_starts(series((200, 30), (210, 10), seed=seed)) for seed in range(100))
    assert sum(starts == [30] for starts in found) >= 95


@pytest.mark.parametrize("nights", [(0,), (19,), (18, 19), (0, 1), (9, 10)])
def test_one_or_two_odd_nights_are_no_step(nights):
    times = [3 * ns if n in nights else ns for n, ns in enumerate(series((200, 20)))]
    assert level_starts(times) == []


def test_the_third_slow_night_makes_a_step():
    assert level_starts(series((200, 20), (240, 3))) == [20]


def test_a_step_under_three_percent_is_ignored_however_clear():
    assert level_starts(series((200, 30), (204, 30), noise=0)) == []


def test_creep_shows_as_steps():
    creep = [(200 * 1.01**night, 1) for night in range(1, 11)]
    starts = level_starts(series((200, 20), *creep, (221, 10), noise=0.002))
    assert starts
    assert all(20 <= start <= 30 for start in starts)


def test_an_odd_night_before_new_code_does_not_pull_the_step_away_from_it():
    times = series((200, 19), (400, 1), (220, 20))
    assert level_starts(times, rebuilt={20}) == [20]


def test_new_code_near_a_clear_step_does_not_take_the_blame():
    assert level_starts(series((200, 20), (240, 20)), rebuilt={19, 22}) == [20]


def test_scatter_is_not_inflated_by_a_step():
    assert scatter(series((200, 500), (400, 500), noise=0.02)) == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("seed", range(10))
def test_the_division_is_the_best_of_all(seed):
    values, penalty = np.random.default_rng(seed).normal(0, 2, 11), 1.0 + seed

    def cost(edges):
        return sum(values[a:b].var() * (b - a) + penalty for a, b in pairwise(edges))

    every = ([0, *cuts, 11] for n in range(5) for cuts in combinations(range(2, 10), n))
    allowed = [edges for edges in every if min(np.diff(edges)) >= 2]
    assert best_edges(values, penalty) == min(allowed, key=cost)
