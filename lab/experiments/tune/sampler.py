"""Draws parameters with Optuna's TPE sampler, and estimates each range's importance.

Both methods use only the order of the trials. Optuna is therefore given each trial's rank, with
which the pruned and failed trials inform it too. The study is rebuilt from the trials for each
draw, so a resumed search draws what an uninterrupted one would.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState, create_trial

from lab.experiments.tune.search import Interval, Parameters, Range, Search, find_in_range
from lab.experiments.tune.trial import Trial, get_rank_key
from lab.settings import Value

_MAX_GUIDED_ATTEMPTS = 3
"""Later attempts are random, because TPE tends to repeat a rejected draw."""
_SIGNIFICANT_DIGITS = 4


def draw_parameters(search: Search, trials: Sequence[Trial], attempt: int) -> Parameters:
    """Return the parameters of the trial after `trials`. Each `attempt` draws other values.

    The first trial takes the recipe's value for every range that contains it.
    """
    seed = hash((len(trials), attempt, *search.seeds)) % 2**32
    startup_count = max(2 * len(search.ranges), 4)
    with _silence_optuna():
        sampler: optuna.samplers.BaseSampler = (
            optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(startup_count, 10))
            if attempt < _MAX_GUIDED_ATTEMPTS
            else optuna.samplers.RandomSampler(seed)
        )
        study = _build_study(search, trials, sampler)
        drawn_values = study.ask(_make_distributions(search)).params
    parameters = {
        name: _round_value(drawn_values[name], values) for name, values in search.ranges.items()
    }
    if not trials and not attempt:
        defaults = search.reference_job.settings
        for name, values in search.ranges.items():
            if (default := find_in_range(defaults.get(name), values)) is not None:
                parameters[name] = default
    return parameters


def compute_importance(search: Search, trials: Sequence[Trial]) -> dict[str, float]:
    """Return each range's PED-ANOVA importance (Watanabe et al., 2023). They sum to 1."""
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    with _silence_optuna():
        study = _build_study(search, trials)
        importance = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(value) for name, value in importance.items()}


def _build_study(
    search: Search, trials: Sequence[Trial], sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    study, distributions = optuna.create_study(sampler=sampler), _make_distributions(search)
    keys = sorted(
        {get_rank_key(trial.result, search.objective) for trial in trials if trial.result}
    )
    ranks = {key: rank for rank, key in enumerate(keys)}
    for trial in trials:
        study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if trial.result else TrialState.RUNNING,
                value=ranks[get_rank_key(trial.result, search.objective)] if trial.result else None,
                params=trial.parameters,
                distributions={name: distributions[name] for name in trial.parameters},
            )
        )
    return study


def _make_distributions(search: Search) -> dict[str, BaseDistribution]:
    return {name: _make_distribution(values) for name, values in search.ranges.items()}


def _make_distribution(values: Range) -> BaseDistribution:
    if not isinstance(values, Interval):
        return CategoricalDistribution(values)
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), values.log, int(values.step or 1))
    return FloatDistribution(values.low, values.high, values.log, values.step)


def _round_value(value: Value, values: Range) -> Value:
    """Round a real `value` to a readable number of digits, relative to the width of `values`."""
    if not (isinstance(values, Interval) and isinstance(value, float)):
        return value
    resolution = min(values.high - values.low, value if values.log else math.inf)
    digits = 12 if values.step else _SIGNIFICANT_DIGITS
    rounded = round(value, digits - 1 - math.floor(math.log10(resolution)))
    return min(max(rounded, values.low), values.high)


@contextmanager
def _silence_optuna() -> Iterator[None]:
    """Hide Optuna's log line for each study, and its warnings about small samples."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
