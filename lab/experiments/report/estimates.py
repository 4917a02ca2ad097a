"""Estimates clear rates, returns and their differences, each with a 95% confidence interval."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Literal, NamedTuple

from lab.evaluation import confidence_intervals
from lab.evaluation.aggregation import combine_exposures, has_clears
from lab.evaluation.confidence_intervals import Estimate, Interval, Scores, average_per_seed
from lab.evaluation.formatting import format_return
from lab.evaluation.report import LevelRow
from lab.evaluation.suites import CAMPAIGN, WIDE
from lab.experiments.report.measurement import Variant, filter_rows
from lab.experiments.report.suites import (
    MATCHED_UNSEEN,
    SEEN,
    VALIDATION,
    StudySuites,
    describe_levels,
    describe_training_levels,
)

Measure = Literal["clears", "return"]
Quantity = Literal["mean", "start", "difference", "gain", "gap"]
"""`mean` is measured after training and `start` before it. `difference` is variant minus baseline,
`gain` is final minus initial, and `gap` is seen minus unseen levels."""


class EstimateRow(NamedTuple):
    """One variant's estimate at one sticky-action probability."""

    sticky: float
    value: float
    interval: Interval | None
    seed_count: int
    """For a difference, the smaller count. With one seed, the interval covers only that model."""
    level_count: int
    remark: str
    seed_values: tuple[float, ...] = ()
    """Each seed's mean, if the estimate is a mean over several seeds."""


class EstimateTable(NamedTuple):
    """The estimates of one quantity on one suite, for all variants."""

    title: str
    levels: str
    """A description of the evaluated levels."""
    measure: Measure
    quantity: Quantity
    suite: str
    estimates: dict[int, list[EstimateRow]]
    """By variant index, with one row per sticky-action probability."""

    @property
    def is_signed(self) -> bool:
        return self.quantity not in ("mean", "start")

    @property
    def extent(self) -> Interval:
        """The axis range that contains zero and every value and interval of the table."""
        if self.measure == "clears":
            return -self.is_signed, 1
        axis_values = [0.0]
        for row in self._all_rows:
            axis_values += [row.value, *(row.interval or ()), *row.seed_values]
        return min(axis_values), max(axis_values) if any(axis_values) else 1

    @property
    def sticky_values(self) -> list[float]:
        """The sticky-action probabilities that have an estimate, in ascending order."""
        return sorted({row.sticky for row in self._all_rows})

    def select_rows(self, sticky: float) -> dict[int, EstimateRow]:
        """Return the estimates at the sticky-action probability `sticky`, by variant index."""
        return {
            i: row for i, rows in self.estimates.items() for row in rows if row.sticky == sticky
        }

    @property
    def _all_rows(self) -> list[EstimateRow]:
        return [row for rows in self.estimates.values() for row in rows]

    def format_number(self, value: float) -> str:
        """Return `value` as text without a unit. A clear rate is in percentage points."""
        sign = "+" * self.is_signed
        if self.measure == "clears":
            return f"{100 * value:{sign}.1f}"
        text = format_return(value, self._value_range, min_decimals=1)
        return text if text.startswith("-") else sign + text

    def format_value(self, value: float) -> str:
        """Return `format_number(value)` with its unit."""
        return self.format_number(value) + "%" * (self.measure == "clears" and not self.is_signed)

    def format_estimate(self, row: EstimateRow) -> str:
        """Return the value of `row` with its unit."""
        return self.format_value(row.value)

    @property
    def _value_range(self) -> list[float]:
        """The range that the digits must resolve: the narrowest interval, or else all values."""
        intervals = [list(row.interval) for row in self._all_rows if row.interval]
        values = [row.value for row in self._all_rows]
        return min(intervals, key=lambda bounds: bounds[1] - bounds[0], default=values)

    def format_interval(self, row: EstimateRow) -> str:
        """Return "low to high", or "" if there is no interval."""
        return " to ".join(map(self.format_number, row.interval or ()))


def list_measures(variants: Sequence[Variant]) -> list[Measure]:
    """Return the available measures. A task has returns, and also clears if it reports success."""
    rows = [row for variant in variants for run in variant.runs for row in run.report["rows"]]
    is_available: dict[Measure, bool] = {
        "return": any("return" in row for row in rows),
        "clears": has_clears(rows),
    }
    return [measure for measure, is_present in is_available.items() if is_present]


def build_estimate_tables(variants: Sequence[Variant], suites: StudySuites) -> list[EstimateTable]:
    """Return every table that has at least one estimate. `variants[0]` is the baseline."""
    tables = (
        table
        for measure in list_measures(variants)
        for table in _build_measure_tables(measure, variants, suites)
    )
    return [table for table in tables if table.estimates]


def find_table(
    tables: Sequence[EstimateTable], measure: Measure, quantity: Quantity, suite: str
) -> EstimateTable | None:
    """Return the table for `measure`, `quantity` and `suite`, or None."""
    key = measure, quantity, suite
    return next(
        (table for table in tables if (table.measure, table.quantity, table.suite) == key), None
    )


def _build_measure_tables(
    measure: Measure, variants: Sequence[Variant], suites: StudySuites
) -> list[EstimateTable]:
    protocol = suites.protocol

    def build_table(
        title: str,
        levels: str,
        quantity: Quantity,
        suite: str,
        compute_estimate: Callable[..., EstimateRow | None],
    ) -> EstimateTable:
        estimates = {}
        for index, variant in enumerate(variants):
            rows = (
                compute_estimate(measure, variant, sticky)
                for sticky in protocol.sticky_probabilities
            )
            if valid_rows := list(filter(None, rows)):
                estimates[index] = valid_rows
        return EstimateTable(title, levels, measure, quantity, suite, estimates)

    def format_level_count(suite: str, noun: str = "level") -> str:
        level_count = len(suites.common_suites[suite].filtered.levels)
        return f"{level_count} {noun}{'s' * (level_count != 1)}"

    def build_mean_table(title: str, levels: str, suite: str) -> EstimateTable:
        return build_table(title, levels, "mean", suite, partial(_estimate_mean, suite))

    generator_text = describe_levels(suites.game, protocol.style, protocol.difficulty)
    wide_levels = f"{format_level_count(WIDE, 'held-out level')} ({generator_text})"
    seen_levels, matched_levels = (
        "levels that each run trained on",
        "held-out levels of the training levels' style and difficulty",
    )
    is_clear_rate, baseline = measure == "clears", variants[0]
    noun = "clear rate" if is_clear_rate else "return"
    other_suites = [
        suite for suite in suites.common_suites if suite in (CAMPAIGN, *suites.custom_names)
    ]
    validation_tables = []
    if VALIDATION in suites.common_suites:
        title = "Validation levels cleared" if is_clear_rate else "Validation return"
        levels = f"{format_level_count(VALIDATION, 'validation level')} ({generator_text})"
        validation_tables = [build_mean_table(title, levels, VALIDATION)]
    estimate_difference = partial(_estimate_baseline_difference, baseline)
    gap_levels = f"{seen_levels}, minus {matched_levels}"
    return [
        build_mean_table(
            "Held-out levels cleared" if is_clear_rate else "Held-out return", wide_levels, WIDE
        ),
        build_table(
            f"Difference in {noun} from the baseline ({baseline.name})",
            wide_levels,
            "difference",
            WIDE,
            estimate_difference,
        ),
        *validation_tables,
        build_table(
            f"Held-out {noun} of the initial model",
            wide_levels,
            "start",
            WIDE,
            _estimate_initial_mean,
        ),
        build_table(
            f"Gain in {noun} over the initial model", wide_levels, "gain", WIDE, _estimate_gain
        ),
        build_mean_table(f"Training {noun}", seen_levels, SEEN),
        build_mean_table(f"Test {noun} at the training difficulty", matched_levels, MATCHED_UNSEEN),
        build_table(
            f"Generalisation gap (training minus test {noun})",
            gap_levels,
            "gap",
            SEEN,
            _estimate_gap,
        ),
        *(
            build_mean_table(
                f"{noun.capitalize()} on the suite {name}", format_level_count(name), name
            )
            for name in other_suites
        ),
    ]


def _extract_values(measure: Measure, rows: Sequence[LevelRow]) -> list[float]:
    return [
        row["clears"] / row["episodes"] if measure == "clears" else row["return"] for row in rows
    ]


def _get_scores(measure: Measure, variant: Variant, suite: str, sticky: float) -> Scores:
    """Return each seed's score on each level of `suite`, [seeds][levels]."""
    return [_extract_values(measure, run.select_rows(suite, sticky)) for run in variant.runs]


def _get_initial_scores(measure: Measure, variant: Variant, sticky: float) -> Scores:
    """Return the wide suite's scores of the model that each seed started from, [seeds][levels]."""
    return [
        _extract_values(measure, filter_rows(run.initial_rows, WIDE, sticky))
        for run in variant.runs
    ]


def _get_training_scores(measure: Measure, variant: Variant, sticky: float) -> Scores:
    """Return the sample for an interval on the seen levels.

    One model's training levels are fixed, so if it played them all, only its episodes are random.
    Its sample therefore has one score per episode. Several seeds have one per level.
    """
    if measure == "return" or len(variant.runs) > 1:
        return _get_scores(measure, variant, SEEN, sticky)
    rows = variant.runs[0].select_rows(SEEN, sticky)
    return [
        [
            float(episode_index < row["clears"])
            for row in rows
            for episode_index in range(row["episodes"])
        ]
    ]


def _estimate_mean(
    suite: str, measure: Measure, variant: Variant, sticky: float
) -> EstimateRow | None:
    """Estimate the mean on `suite`, or return None if a seed has no result there."""
    scores = _get_scores(measure, variant, suite, sticky)
    if not all(scores):
        return None
    exposures = [row["exposure"] for run in variant.runs for row in run.select_rows(suite, sticky)]
    sample = _get_training_scores(measure, variant, sticky) if suite == SEEN else scores
    estimate = _ESTIMATORS[measure].mean(sample, suite != SEEN)
    return _make_estimate_row(sticky, scores, estimate, combine_exposures(exposures))


def _estimate_initial_mean(measure: Measure, variant: Variant, sticky: float) -> EstimateRow | None:
    """Estimate the mean before training, or return None if a seed has no initial result."""
    scores = _get_initial_scores(measure, variant, sticky)
    if not all(scores):
        return None
    # Runs with one parent start from the same model, which counts as one seed. Clones differ.
    scores = list(dict(zip((run.start_hash for run in variant.runs), scores, strict=True)).values())
    exposures = [row["exposure"] for run in variant.runs for row in run.initial_rows]
    estimate = _ESTIMATORS[measure].mean(scores, True)
    return _make_estimate_row(sticky, scores, estimate, combine_exposures(exposures))


def _estimate_baseline_difference(
    baseline: Variant, measure: Measure, variant: Variant, sticky: float
) -> EstimateRow | None:
    """Estimate `variant` minus `baseline` on the wide suite, or return None without results."""
    baseline_scores, variant_scores = (
        _get_scores(measure, operand, WIDE, sticky) for operand in (baseline, variant)
    )
    if variant is baseline or not (all(baseline_scores) and all(variant_scores)):
        return None
    estimate = _ESTIMATORS[measure].difference(baseline_scores, variant_scores, False)
    row = _make_difference_row(sticky, baseline_scores, variant_scores, estimate)
    # A model without a run makes no claim about other seeds, so it needs no caveat.
    is_one_seed = any(
        len(operand.runs) == 1 and operand.runs[0].settings for operand in (baseline, variant)
    )
    return _add_remark(row, is_one_seed)


def _estimate_gain(measure: Measure, variant: Variant, sticky: float) -> EstimateRow | None:
    """Estimate final minus initial performance, paired by seed, or return None without results."""
    initial_scores = _get_initial_scores(measure, variant, sticky)
    final_scores = _get_scores(measure, variant, WIDE, sticky)
    if not (all(initial_scores) and all(final_scores)):
        return None
    estimate = _ESTIMATORS[measure].difference(initial_scores, final_scores, True)
    row = _make_difference_row(sticky, initial_scores, final_scores, estimate)
    return _add_remark(
        row,
        len(final_scores) == 1,
        f": the initial model scored {_format_grand_mean(measure, initial_scores)}",
    )


def _estimate_gap(measure: Measure, variant: Variant, sticky: float) -> EstimateRow | None:
    """Estimate the generalisation gap, seen minus matched unseen levels, or return None."""
    seen_scores = _get_scores(measure, variant, SEEN, sticky)
    unseen_scores = _get_scores(measure, variant, MATCHED_UNSEEN, sticky)
    if not (all(seen_scores) and all(unseen_scores)):
        return None
    estimate = _ESTIMATORS[measure].gap(
        _get_training_scores(measure, variant, sticky), unseen_scores
    )
    row = _make_difference_row(sticky, unseen_scores, seen_scores, estimate)
    detail = (
        f": {_format_grand_mean(measure, seen_scores)} on {row.level_count} seen, "
        f"{_format_grand_mean(measure, unseen_scores)} on "
        f"{len(unseen_scores[0])} unseen ({describe_training_levels(variant.runs[0].settings)})"
    )
    return _add_remark(row, len(seen_scores) == 1, detail, " on seen levels")


def _compute_grand_mean(scores: Scores) -> float:
    """Return the mean over seeds of each seed's mean over levels."""
    return fmean(average_per_seed(scores))


def _format_grand_mean(measure: Measure, scores: Scores) -> str:
    if measure == "clears":
        return f"{_compute_grand_mean(scores):.0%}"
    return format_return(_compute_grand_mean(scores), [value for row in scores for value in row], 1)


def _make_estimate_row(
    sticky: float, scores: Scores, estimate: Estimate | str, remark: str = ""
) -> EstimateRow:
    """Return the row for the mean of `scores`. A string `estimate` says why it has no interval."""
    seed_count, level_count = len(scores), round(fmean(map(len, scores)))
    seed_values = tuple(average_per_seed(scores)) if seed_count > 1 else ()
    interval = None if isinstance(estimate, str) else (estimate.low, estimate.high)
    if not interval:
        remark = "; ".join(filter(None, [remark, f"no interval: {estimate}"]))
    value = _compute_grand_mean(scores)
    return EstimateRow(sticky, value, interval, seed_count, level_count, remark, seed_values)


def _make_difference_row(
    sticky: float, baseline_scores: Scores, variant_scores: Scores, estimate: Estimate | str
) -> EstimateRow:
    """Return the row for mean(`variant_scores`) - mean(`baseline_scores`)."""
    row = _make_estimate_row(sticky, variant_scores, estimate)
    value = row.value - _compute_grand_mean(baseline_scores)
    return row._replace(
        value=value, seed_count=min(len(baseline_scores), len(variant_scores)), seed_values=()
    )


def _add_remark(
    row: EstimateRow, is_one_seed: bool, detail: str = "", condition: str = ""
) -> EstimateRow:
    """Return `row` with a remark on whether its interval excludes zero, and on which side."""
    if not row.interval:
        return row
    low, high = row.interval
    warning_suffix = ", but from only one seed" * is_one_seed
    direction = f"{'higher' if row.value > 0 else 'lower'}{condition}{warning_suffix}"
    return row._replace(
        remark=f"{'no significant difference' if low <= 0 <= high else direction}{detail}"
    )


class _Estimators(NamedTuple):
    mean: Callable[[Scores, bool], Estimate | str]
    difference: Callable[[Scores, Scores, bool], Estimate | str]
    gap: Callable[[Scores, Scores], Estimate | str]


_ESTIMATORS = {
    "clears": _Estimators(
        confidence_intervals.estimate_clear_rate,
        confidence_intervals.estimate_rate_difference,
        confidence_intervals.estimate_rate_gap,
    ),
    "return": _Estimators(
        confidence_intervals.estimate_mean_return,
        confidence_intervals.estimate_return_difference,
        confidence_intervals.estimate_return_gap,
    ),
}
