"""95% confidence intervals for clear rates and returns, over levels and training seeds.

The tests check the coverage of each interval by simulation with a known true value. A *margin* is
the distance from an estimate to each end of its interval, for one source of variance.
"""

import math
from collections.abc import Callable, Sequence
from operator import sub
from statistics import correlation, fmean
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

MIN_RETURN_COUNT: Final = 30

_TAIL_PROBABILITY = 0.025
_INTEGRATION_GRID = np.linspace(-12, 12, 801)
_EPSILON = 1e-12
_SKEW_FACTOR = 5
"""Found by simulation. It is sufficient for log-normal seed means with sigma = 1."""

Interval = tuple[float, float]
Scores = Sequence[Sequence[float]]
"""Clear rates or returns, with shape [training seeds, distinct levels]."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class _Margin(NamedTuple):
    """The distances from an estimate to the lower and the upper end of its interval."""

    lower_margin: float
    upper_margin: float


_SeedMargin = Callable[[Sequence[float], float], _Margin]
"""Computes the margin over seeds from the seed means and Student's t quantile."""


def compute_rate_interval(clear_rates: Sequence[float]) -> Interval:
    """Return Gaffke's interval for one model's mean of `clear_rates` [levels], in [0, 1]."""
    return _compute_gaffke_interval(clear_rates, 0, 1)


def compute_mean_interval(returns: Sequence[float]) -> Interval | str:
    """Return the interval for one model's mean of `returns` [levels], or the reason for none.

    It is Gaffke's interval, with the bounds of `_extrapolate_range`.
    """
    if len(returns) < MIN_RETURN_COUNT:
        return f"returns can be skewed, so an interval takes {MIN_RETURN_COUNT} levels or more"
    if math.isclose(min(returns), max(returns)):
        return "every level gave the same return, which does not show how far a rare one may differ"
    return _compute_gaffke_interval(returns, *_extrapolate_range(returns))


def estimate_clear_rate(scores: Scores, same_levels: bool = True) -> Estimate:
    """Return the mean of `scores`, with an interval that combines the level and seed margins.

    If `same_levels` is false, each row is an independent sample of levels, of any length.
    """
    seed_means = average_per_seed(scores)
    seed_margin = _compute_seed_margin(seed_means, compute_t_quantile(max(len(seed_means) - 1, 1)))
    level_margin = _compute_level_margin(_average_per_level(scores, same_levels), 0)
    return _combine_margins(fmean(seed_means), 0, level_margin, seed_margin)


def estimate_rate_difference(
    baseline: Scores, variant: Scores, same_runs: bool = False
) -> Estimate:
    """Estimate mean(after) - mean(before), paired by level.

    With `same_runs`, row i of both is one run at two times, so seeds are also paired.
    """
    differences = list(
        map(sub, _average_per_level(variant), _average_per_level(baseline), strict=True)
    )
    seed_margin = _compute_difference_margin(
        average_per_seed(baseline), average_per_seed(variant), same_runs, _compute_seed_margin
    )
    return _combine_margins(
        fmean(differences), -1, _compute_level_margin(differences, -1), seed_margin
    )


def estimate_rate_gap(seen: Scores, unseen: Scores) -> Estimate:
    """Estimate the generalisation gap, mean(seen) - mean(unseen), paired by seed.

    Each row of `seen` is an independent sample of levels, of any length.
    """
    seen_margin = _compute_level_margin(_average_per_level(seen, same_levels=False), 0)
    upper_margin, lower_margin = _compute_level_margin(_average_per_level(unseen), 0)
    seed_margin = _compute_difference_margin(
        average_per_seed(unseen), average_per_seed(seen), True, _compute_seed_margin
    )
    mean_gap = fmean(average_per_seed(seen)) - fmean(average_per_seed(unseen))
    return _combine_margins(
        mean_gap, -1, seen_margin, _Margin(lower_margin, upper_margin), seed_margin
    )


def estimate_mean_return(scores: Scores, same_levels: bool = True) -> Estimate | str:
    """Like `estimate_clear_rate`, for returns. A string is the reason for having no interval."""
    seed_means = average_per_seed(scores)
    t_quantile = compute_t_quantile(max(len(seed_means) - 1, 1))
    seed_margin = _make_return_seed_margin(scores)(seed_means, t_quantile)
    return _combine_return_margins(
        fmean(seed_means), seed_margin, _average_per_level(scores, same_levels)
    )


def estimate_return_difference(
    baseline: Scores, variant: Scores, same_runs: bool = False
) -> Estimate | str:
    """Like `estimate_rate_difference`, for returns. A string is the reason for no interval."""
    differences = list(
        map(sub, _average_per_level(variant), _average_per_level(baseline), strict=True)
    )
    compute_margin = _make_return_seed_margin([*baseline, *variant])
    seed_margin = _compute_difference_margin(
        average_per_seed(baseline), average_per_seed(variant), same_runs, compute_margin
    )
    return _combine_return_margins(fmean(differences), seed_margin, differences)


def estimate_return_gap(seen: Scores, unseen: Scores) -> Estimate | str:
    """Like `estimate_rate_gap`, for returns. A string is the reason for having no interval."""
    compute_margin = _make_return_seed_margin([*seen, *unseen])
    seed_margin = _compute_difference_margin(
        average_per_seed(unseen), average_per_seed(seen), True, compute_margin
    )
    mean_gap = fmean(average_per_seed(seen)) - fmean(average_per_seed(unseen))
    negated_unseen = [-score for score in _average_per_level(unseen)]
    return _combine_return_margins(
        mean_gap, seed_margin, _average_per_level(seen, same_levels=False), negated_unseen
    )


def average_per_seed(scores: Scores) -> list[float]:
    """Return the mean of each row of `scores`, with shape [seeds]."""
    return [fmean(row) for row in scores]


def compute_t_quantile(degrees_of_freedom: float) -> float:
    """Return the 97.5th percentile of Student's t distribution with v degrees of freedom.

    t = sqrt(v) * sinh(logit(x) / 2), where x is that percentile of Beta(v / 2, v / 2)
    """
    logit = _compute_beta_quantile_logit(degrees_of_freedom / 2, degrees_of_freedom / 2)
    return math.sqrt(degrees_of_freedom) * math.sinh(logit / 2)


def _average_per_level(scores: Scores, same_levels: bool = True) -> list[float]:
    """Return each level's mean over seeds, or all scores if the seeds played different levels."""
    means: list[float] = (np.mean(scores, 0) if same_levels else np.concatenate(scores)).tolist()
    return means


def _combine_margins(
    value: float, lower_bound: float, *margins: _Margin, upper_bound: float = 1.0
) -> Estimate:
    """Combine independent margins by Zou and Donner's MOVER, and clip to the bounds.

    low = value - sqrt(sum(below[i]^2)),  high = value + sqrt(sum(above[i]^2))
    """
    lower_margin, upper_margin = (math.hypot(*side) for side in zip(*margins, strict=True))
    return Estimate(
        value, max(value - lower_margin, lower_bound), min(value + upper_margin, upper_bound)
    )


def _combine_return_margins(
    value: float, seed_margin: _Margin, *samples: list[float]
) -> Estimate | str:
    """Combine `seed_margin` with the level margin of each sample of returns [levels]."""
    margins = [seed_margin]
    for returns in samples:
        if isinstance(interval := compute_mean_interval(returns), str):
            return interval
        margins.append(_Margin(fmean(returns) - interval[0], interval[1] - fmean(returns)))
    return _combine_margins(value, -math.inf, *margins, upper_bound=math.inf)


def _extrapolate_range(returns: Sequence[float]) -> Interval:
    """Return assumed bounds for `returns`, which have no known ones.

    A sample underrepresents its longer tail most, so its range is extended on that side by |(max -
    mean) - (mean - min)|.
    """
    minimum, mean, maximum = min(returns), fmean(returns), max(returns)
    asymmetry = (maximum - mean) - (mean - minimum)
    return minimum + min(asymmetry, 0), maximum + max(asymmetry, 0)


def _compute_level_margin(values: Sequence[float], lower_bound: float) -> _Margin:
    """Return the margin of Gaffke's interval for `values` [levels] in [lower_bound, 1]."""
    low, high = _compute_gaffke_interval(values, lower_bound, 1)
    return _Margin(fmean(values) - low, high - fmean(values))


def _compute_gaffke_interval(
    values: Sequence[float], lower_bound: float, upper_bound: float
) -> Interval:
    """Return Gaffke's interval for the mean of `values` [n], which lie within the bounds.

    For values of 0 and 1, it equals the Clopper-Pearson interval. The lower limit is the negated
    upper limit of the negated values.
    """
    samples = np.array(values, float)
    lower_limit = 0.0 - _compute_upper_limit(-samples, -lower_bound)
    return lower_limit, _compute_upper_limit(samples, upper_bound)


def _compute_upper_limit(values: NDArray[np.float64], upper_bound: float) -> float:
    """Return Gaffke's upper limit: the 97.5th percentile of sum(w[i] * x[i]).

    Here x is `values` [n] followed by `upper_bound`, and w ~ Dirichlet(1, ..., 1). With x scaled to
    [0, 1], the sum is approximated by the beta distribution with the same mean m and variance:

        Beta(m * k, (1 - m) * k),  k = m * (1 - m) * (n + 2) / var(x) - 1
    """
    minimum = float(values.min())
    if upper_bound - minimum <= _EPSILON * abs(upper_bound):
        return float(upper_bound)
    scaled_values = (np.append(values, upper_bound) - minimum) / (upper_bound - minimum)
    mean = float(scaled_values.mean())
    concentration = mean * (1 - mean) * (len(scaled_values) + 1) / float(scaled_values.var()) - 1
    logit = _compute_beta_quantile_logit(mean * concentration, (1 - mean) * concentration)
    return minimum + (upper_bound - minimum) / (1 + math.exp(-logit))


def _compute_beta_quantile_logit(a: float, b: float) -> float:
    """Return the logit of the 97.5th percentile of Beta(a, b), by numerical integration.

    The density of the logit z is proportional to exp(a * z) / (1 + exp(z))^(a + b). It is smooth
    and unimodal, so a fixed grid is accurate.
    """
    logits = math.log(a / b) + _INTEGRATION_GRID * math.sqrt(1 / a + 1 / b)
    log_density = a * logits - (a + b) * np.logaddexp(0, logits)
    density = np.exp(log_density - log_density.max())
    return float(
        np.interp((1 - _TAIL_PROBABILITY) * density.sum(), density.cumsum() - density / 2, logits)
    )


def _compute_variance_of_mean(seed_means: Sequence[float]) -> float:
    """Return s^2 / n. It is 0 for one seed, so that interval describes that model alone."""
    return float(np.var(seed_means, ddof=1)) / len(seed_means) if len(seed_means) > 1 else 0.0


def _compute_seed_margin(seed_means: Sequence[float], t: float) -> _Margin:
    """Return the margin over `seed_means` [seeds] in [0, 1], for Student's quantile `t`.

    Near 0 or 1, a rare seed lies far towards the middle, so Student's margin is widened as in
    Wilson's interval. With the mean p, d = t * s / sqrt(n) and c = d^2 / (p * (1 - p)):

        below, above = max((sqrt(d^2 + c^2 / 4) -+ c * (1/2 - p)) / (1 + c), d)
    """
    mean, t_margin = fmean(seed_means), t * math.sqrt(_compute_variance_of_mean(seed_means))
    if _compute_variance_of_mean(seed_means) <= _EPSILON:
        return _Margin(0, 0)
    scale = t_margin**2 / (mean * (1 - mean))
    shift, half_width = scale * (0.5 - mean), math.hypot(t_margin, scale / 2)
    lower_margin, upper_margin = (
        max((half_width + side * shift) / (1 + scale), t_margin) for side in (-1, 1)
    )
    return _Margin(min(lower_margin, mean), min(upper_margin, 1 - mean))


def _make_return_seed_margin(scores: Scores) -> _SeedMargin:
    """Return a function that computes the margin over seeds, for returns such as `scores`.

    It applies `_compute_seed_margin` on the scale of `_extrapolate_range`, and widens the side of
    the longer tail. With `tail` as the extrapolated fraction of that range, the factor is

        1 + _SKEW_FACTOR * tail * std(seed means) / std(returns)
    """
    returns = _average_per_level(scores, same_levels=False)
    minimum, maximum = _extrapolate_range(returns)
    span = maximum - minimum or 1.0
    tail_fractions = (min(returns) - minimum) / span, (maximum - max(returns)) / span

    def compute_margin(seed_means: Sequence[float], t: float) -> _Margin:
        rate_margin = _compute_seed_margin([(mean - minimum) / span for mean in seed_means], t)
        t_margin = t * math.sqrt(_compute_variance_of_mean(seed_means))
        # Seed means that vary less than the returns have less of that tail.
        skew = _SKEW_FACTOR * float(np.std(seed_means) / (np.std(returns) or 1))
        margin_tail_pairs = zip(rate_margin, tail_fractions, strict=True)
        return _Margin(
            *(
                max(span * margin, t_margin) * (1 + skew * tail)
                for margin, tail in margin_tail_pairs
            )
        )

    return compute_margin


def _compute_difference_margin(
    baseline: Sequence[float], variant: Sequence[float], paired: bool, compute_margin: _SeedMargin
) -> _Margin:
    """Return Newcombe's margin for mean(after) - mean(before), given the seed means [seeds].

        margin = sqrt(a^2 + b^2 - 2 * r * a * b)

    Here a and b are opposite sides of the two means' margins. If `paired`, r is the correlation,
    and the result is at least Student's paired margin. Otherwise r is 0, and t has Welch's degrees
    of freedom, sum(v)^2 / sum(v^2 / (n - 1)), where v is the variance of each mean.
    """
    variances = [
        (_compute_variance_of_mean(seed_means), len(seed_means) - 1)
        for seed_means in (baseline, variant)
        # The tolerance is relative, because returns can have any scale.
        if not math.isclose(min(seed_means), max(seed_means))
    ]
    if not variances:
        return _Margin(0, 0)
    if paired:
        t = compute_t_quantile(len(variant) - 1)
        r = correlation(baseline, variant) if len(variances) == 2 else 0.0
        min_squared_margin = t**2 * _compute_variance_of_mean(
            list(map(sub, variant, baseline, strict=True))
        )
    else:
        degrees_of_freedom = sum(v for v, _ in variances) ** 2 / sum(
            v**2 / df for v, df in variances
        )
        t, r, min_squared_margin = compute_t_quantile(degrees_of_freedom), 0.0, 0.0
    before_margin, after_margin = compute_margin(baseline, t), compute_margin(variant, t)
    margin_pairs = (
        (after_margin.lower_margin, before_margin.upper_margin),
        (after_margin.upper_margin, before_margin.lower_margin),
    )
    return _Margin(
        *(max(a**2 + b**2 - 2 * r * a * b, min_squared_margin) ** 0.5 for a, b in margin_pairs)
    )
