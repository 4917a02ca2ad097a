"""Intervals are tested by simulation. A clear's logit is a level logit plus the seed's skill."""

import math

import numpy as np
import pytest

from lab.evaluation.confidence_intervals import (
    compute_mean_interval,
    compute_rate_interval,
    compute_t_quantile,
    estimate_clear_rate,
    estimate_mean_return,
    estimate_rate_difference,
    estimate_rate_gap,
    estimate_return_difference,
    estimate_return_gap,
)

MIN_COVERAGE = 0.93
TRIAL_COUNT = 200
LEVEL_SPREAD = 1.5


def compute_true_rate(skill, *spreads):
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    logits = skill + points * math.hypot(LEVEL_SPREAD, *spreads)
    return np.average(1 / (1 + np.exp(-logits)), weights=weights)


def sample_scores(rng, skills, level_logits, episode_count=1):
    probabilities = 1 / (1 + np.exp(-np.add.outer(skills, level_logits)))
    return (rng.binomial(episode_count, probabilities) / episode_count).tolist()


def compute_coverage(intervals, true_value):
    return np.mean([low <= true_value <= high for *_, low, high in intervals])


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected"),
    [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042), (1000, 1.962)],
)
def test_t_quantile_matches_published_tables(degrees_of_freedom, expected):
    assert compute_t_quantile(degrees_of_freedom) == pytest.approx(expected, rel=5e-4)


@pytest.mark.parametrize(
    ("clear_count", "level_count", "expected"),
    [(0, 20, (0, 0.1684)), (1, 29, (0.0009, 0.1776)), (81, 263, (0.2527, 0.3676))],
)
def test_binary_scores_give_clopper_pearson_interval(clear_count, level_count, expected):
    interval = compute_rate_interval([1] * clear_count + [0] * (level_count - clear_count))
    assert interval == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("level_count", [1, 2, 5, 8, 30, 200])
def test_rate_interval_covers_every_true_rate(level_count):
    rates = np.linspace(0, 1, 1001)
    coverage = sum(
        math.comb(level_count, clear_count)
        * 1.0
        * rates**clear_count
        * (1 - rates) ** (level_count - clear_count)
        * (low <= rates)
        * (rates <= high)
        for clear_count in range(level_count + 1)
        for low, high in [
            compute_rate_interval([1] * clear_count + [0] * (level_count - clear_count))
        ]
    )
    assert coverage.min() > 0.949


@pytest.mark.parametrize(("level_count", "skill"), [(2, 0), (5, 3), (30, 0), (30, -5), (200, 5)])
def test_rate_interval_covers_mean_of_repeated_episodes(level_count, skill):
    rng = np.random.default_rng(0)
    rows = (
        sample_scores(rng, [skill], rng.normal(0, LEVEL_SPREAD, level_count), 6)
        for _ in range(TRIAL_COUNT)
    )
    assert (
        compute_coverage((compute_rate_interval(row) for [row] in rows), compute_true_rate(skill))
        >= MIN_COVERAGE
    )


def test_low_variance_narrows_rate_interval():
    low, high = compute_rate_interval([0.5] * 100)
    assert 0.47 < low < 0.5 < high < 0.53


@pytest.mark.parametrize(
    ("seed_count", "level_count", "skill", "spread"),
    [
        (1, 5, 3, 0),
        (2, 5, 0, 0.5),
        (2, 200, 0, 1),
        (3, 200, 0, 0.4),
        (3, 200, 4, 1),
        (5, 30, -4, 1),
    ],
)
def test_multi_seed_rate_intervals_cover_true_values(seed_count, level_count, skill, spread):
    rng, results = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        level_logits = rng.normal(0, LEVEL_SPREAD, level_count)
        skills, other_skills = rng.normal(skill, spread, (2, seed_count))
        scores, trained_skills = (
            sample_scores(rng, skills, level_logits),
            skills + rng.normal(1, spread / 2, seed_count),
        )
        seen_scores = [
            sample_scores(rng, [trained_skill], rng.normal(0, LEVEL_SPREAD, 3))[0]
            for trained_skill in trained_skills
        ]
        results.append(
            [
                estimate_clear_rate(scores),
                estimate_rate_difference(
                    scores, sample_scores(rng, other_skills - 1, level_logits)
                ),
                estimate_rate_difference(
                    scores, sample_scores(rng, trained_skills, level_logits), same_runs=True
                ),
                estimate_rate_gap(seen_scores, scores),
                estimate_clear_rate(seen_scores, same_levels=False),
            ]
        )
    rate = compute_true_rate(skill, spread)
    gain = compute_true_rate(skill + 1, spread, spread / 2) - rate
    true_values = [rate, compute_true_rate(skill - 1, spread) - rate, gain, gain, rate + gain]
    assert (
        min(map(compute_coverage, zip(*results, strict=True), true_values, strict=True))
        >= MIN_COVERAGE
    )


def test_three_seeds_detect_gain_and_pairing_adds_power():
    rng = np.random.default_rng(0)
    lower_bounds = [
        estimate_rate_difference(
            *(sample_scores(rng, rng.normal(skill, 0.2, 3), level_logits) for skill in (0, 1.5))
        ).low
        for level_logits in rng.normal(0, LEVEL_SPREAD, (40, 200))
    ]
    assert np.mean(np.array(lower_bounds) > 0) > 0.9
    baseline_scores = [[rate] * 200 for rate in (0.3, 0.4, 0.5)]
    improved_scores = [[rate + 0.1 for rate in row] for row in baseline_scores]
    assert (
        estimate_rate_difference(baseline_scores, improved_scores).low
        < 0
        < estimate_rate_difference(baseline_scores, improved_scores, same_runs=True).low
    )


def test_gap_interval_is_wide_for_few_samples():
    assert estimate_rate_gap([[1.0]], [[0.0] * 200]).low < 0.1
    assert estimate_rate_difference([[0.0] * 3] * 3, [[1.0] * 3] * 3).low < 0


RETURN_DISTRIBUTIONS = {
    "normal": (lambda rng, count: rng.normal(-80, 20, count), -80),
    "long right tail": (lambda rng, count: rng.lognormal(0, 1, count), math.exp(0.5)),
    "long left tail": (lambda rng, count: -rng.exponential(9, count), -9),
    "rare failure": (lambda rng, count: 500 - 400.0 * (rng.random(count) < 0.02), 492),
}


@pytest.mark.parametrize("level_count", [30, 200])
@pytest.mark.parametrize("distribution", RETURN_DISTRIBUTIONS)
def test_mean_return_interval_covers_mean_and_is_narrow(distribution, level_count):
    (sample_returns, true_value), rng = RETURN_DISTRIBUTIONS[distribution], np.random.default_rng(0)
    results = [
        compute_mean_interval(sample_returns(rng, level_count).tolist()) for _ in range(TRIAL_COUNT)
    ]
    intervals = [result for result in results if not isinstance(result, str)]
    assert len(intervals) > TRIAL_COUNT / 3
    assert compute_coverage(intervals, true_value) >= MIN_COVERAGE
    if level_count == 200:
        ideal_width = 2 * 1.96 * sample_returns(rng, 10**5).std() / level_count**0.5
        assert np.median([high - low for low, high in intervals]) < 1.5 * ideal_width


def test_few_or_equal_returns_give_reason_without_interval():
    assert "30 levels" in compute_mean_interval([1.0, 2.0, 3.0, 5.0, 80.0])
    assert "same return" in compute_mean_interval([500.0] * 200)
    assert "same return" in estimate_mean_return([[500.0] * 200] * 3)
    assert "same return" in estimate_return_difference([[1.0, 2.0] * 20], [[2.0, 3.0] * 20])
    assert "30 levels" in estimate_return_gap([[1.0, 2.0]], [[2.0, 3.0] * 20])


RETURN_FUNCTIONS = {
    "normal": lambda skill: 20 * skill - 80,
    "long right tail": lambda skill: np.exp(skill / 2),
    "capped": lambda skill: np.minimum(350 + 100 * skill, 500),
}


@pytest.mark.parametrize(
    ("seed_count", "level_count", "spread"),
    [(1, 30, 0), (2, 30, 2), (3, 200, 0.3), (3, 200, 2), (5, 30, 1)],
)
@pytest.mark.parametrize("distribution", RETURN_FUNCTIONS)
def test_multi_seed_return_intervals_cover_true_values(
    distribution, seed_count, level_count, spread
):
    to_return, rng, results = RETURN_FUNCTIONS[distribution], np.random.default_rng(0), []

    def sample_returns(skills, level_logits):
        noise = rng.normal(0, 0.5, (len(skills), level_count))
        return to_return(np.add.outer(skills, level_logits) + noise).tolist()

    def compute_true_mean(skill, *spreads):
        points, weights = np.polynomial.hermite_e.hermegauss(200)
        return np.average(to_return(skill + points * math.hypot(1, 0.5, *spreads)), weights=weights)

    for _ in range(TRIAL_COUNT):
        level_logits, (skills, other_skills) = (
            rng.normal(0, 1, level_count),
            rng.normal(0, spread, (2, seed_count)),
        )
        scores, trained_skills = (
            sample_returns(skills, level_logits),
            skills + rng.normal(1, spread / 2, seed_count),
        )
        seen_scores = [
            sample_returns([trained_skill], rng.normal(0, 1, level_count))[0]
            for trained_skill in trained_skills
        ]
        results.append(
            [
                estimate_mean_return(scores),
                estimate_mean_return(seen_scores, same_levels=False),
                estimate_return_difference(scores, sample_returns(other_skills - 1, level_logits)),
                estimate_return_difference(
                    scores, sample_returns(trained_skills, level_logits), same_runs=True
                ),
                estimate_return_gap(seen_scores, scores),
            ]
        )
    initial_mean, trained_mean = (
        compute_true_mean(0, spread),
        compute_true_mean(1, spread, spread / 2),
    )
    true_values = [
        initial_mean,
        trained_mean,
        compute_true_mean(-1, spread) - initial_mean,
        trained_mean - initial_mean,
        trained_mean - initial_mean,
    ]
    intervals = [
        [result for result in column if not isinstance(result, str)]
        for column in zip(*results, strict=True)
    ]
    assert min(map(len, intervals)) > TRIAL_COUNT * 0.8
    assert min(map(compute_coverage, intervals, true_values, strict=True)) >= MIN_COVERAGE
    if spread == 0.3:
        assert np.mean([result.low > 0 for result in intervals[3]]) > 0.7, "a real gain shows"
