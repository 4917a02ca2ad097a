"""The text of a report's verdict and details. Saved reports are compared with it on repeat."""

from collections.abc import Iterator, Sequence
from typing import Final

from lab.evaluation.aggregation import (
    aggregate_by_suite,
    aggregate_rows,
    exclude_duplicates,
    get_primary_sticky_values,
    has_clears,
    select_primary_rows,
)
from lab.evaluation.formatting import format_return
from lab.evaluation.report import LevelRow, SuiteResult
from lab.evaluation.suites import HELD_OUT, PROTOCOL_SUITES, WIDE, EvaluationSettings
from lab.evaluation.tables import format_cell
from lab.games.interface import Game

Rows = Sequence[LevelRow]

_MIN_LEARNED_CLEAR_RATE: Final = 0.5
_MAX_NO_TRANSFER_CLEAR_RATE: Final = 0.02

BLINDFOLD_DESCRIPTIONS: Final = {
    "none": "",
    "blank": "Blindfolded: the tiles in the observation were blank.",
    "other-level": "Blindfolded: the tiles in the observation came from another level.",
}
STICKY_DEFINITION: Final = (
    "Sticky is the probability, at each step, that the previous action is repeated instead of the "
    "chosen one."
)
INTERVAL_DEFINITION: Final = (
    "Intervals are 95% confidence intervals, in which each level counts as one sample."
)
_EXPOSURE_DESCRIPTIONS: Final = {
    "unseen": "that it has not trained on",
    "seen": "that it has trained on",
    "partly seen": "some of which it has trained on",
    "unknown": "which it may have trained on",
}
_SEED_EFFECT_DESCRIPTIONS: Final = {
    "fixes": "",
    "none": "The task ignores its seed, so every seed gives the same level.",
    "loose": "The task is not deterministic given its seed, so no episode counts as unseen.",
}


def format_verdict(game: Game, rows: Rows, settings: EvaluationSettings) -> str:
    """Return the report's headline: the clear count, or for a task the mean return."""
    outcome_descriptions = (
        _describe_clears(game, rows, settings)
        if game.has_goal
        else _describe_mean_return(game, rows)
    )
    descriptions = [
        BLINDFOLD_DESCRIPTIONS[settings.blindfold],
        *outcome_descriptions,
        _SEED_EFFECT_DESCRIPTIONS[game.seed_effect],
    ]
    return " ".join(filter(None, descriptions))


def format_details(
    rows: Rows, settings: EvaluationSettings, deterministic: bool, kind: str
) -> Iterator[str]:
    """Yield the sentences that supplement the verdict: other suites, and the method used."""
    results = aggregate_by_suite(rows)
    suite_names = dict.fromkeys(result["suite"] for result in results)
    if "return" not in rows[0]:
        yield from (_describe_wide_suite(result) for result in results if result["suite"] == WIDE)
    for suite in suite_names if len(suite_names) > 1 else ():
        if suite not in PROTOCOL_SUITES:
            suite_results = [result for result in results if result["suite"] == suite]
            levels_text = _pluralise_count(suite_results[0]["levels"], f"{suite} level")
            yield (
                f"On {levels_text} ({suite_results[0]['exposure']}): "
                f"{_format_by_sticky(suite_results)}."
            )
    if duplicate_count := sum("copy_of" in row and not row["sticky"] for row in rows):
        yield (
            "Levels that are listed but not counted, as duplicates or near duplicates of others: "
            f"{duplicate_count}."
        )
    if kind == "function":
        yield "The policy function chose the actions."
    elif settings.sampled:
        yield "Actions were sampled."
    else:
        yield "Actions were greedy: the policy always took its top-ranked action."
        if deterministic:
            yield "Without sticky actions, all episodes on one level are therefore identical."
    yield STICKY_DEFINITION
    yield INTERVAL_DEFINITION


def count_clears_and_episodes(
    game: Game, rows: Rows, settings: EvaluationSettings
) -> tuple[int, int]:
    """Return the clears and the episodes of the held-out and wide suites, or else of all suites.

    Like the verdict, it counts no duplicate, and no seen level unless every level is seen.
    """
    sticky_values = get_primary_sticky_values(game, settings)
    held_out_rows = [row for row in rows if row["suite"] in (HELD_OUT, WIDE)]
    counted_rows = _prefer_unseen_rows(
        exclude_duplicates(row for row in held_out_rows or rows if row["sticky"] in sticky_values)
    )
    return sum(row["clears"] for row in counted_rows), sum(row["episodes"] for row in counted_rows)


def describe_test_levels(game: Game, settings: EvaluationSettings) -> str:
    """Return a phrase with the style and difficulty of the generated levels."""
    style_text = f"style {settings.style} and " if game.styles else ""
    return f"levels of {style_text}difficulty {settings.difficulty:g}"


def _describe_clears(game: Game, all_rows: Rows, settings: EvaluationSettings) -> Iterator[str]:
    sticky_values, primary_rows = (
        get_primary_sticky_values(game, settings),
        select_primary_rows(all_rows),
    )
    results = aggregate_by_suite(_prefer_unseen_rows(primary_rows))
    primary_results = [result for result in results if result["sticky"] in sticky_values]
    separate_results = [result for result in results if result not in primary_results]
    clear_count, exposure = (
        sum(result["clears"] for result in primary_results),
        primary_results[0]["exposure"],
    )
    prefix = "unseen " if exposure == "unseen" else ""
    count_text = f"{_format_clear_count(*primary_results)} {prefix}episodes cleared"
    if exposure == "seen":
        yield f"{count_text}, all on levels that this model has seen."
    elif (
        clear_count or settings.blindfold != "none"
    ):  # An ablated failure says nothing of transfer.
        yield f"{count_text}."
    else:
        yield _describe_zero_clears(count_text, all_rows)
    if exposure == "unknown":
        yield "The model may have seen these levels: its record of training levels is incomplete."

    is_held_out = primary_results[0]["suite"] == HELD_OUT
    plain_results = [result for result in primary_results if not result["sticky"]]
    sticky_results = [result for result in primary_results if result["sticky"]]
    level_count = sum(result["levels"] for result in plain_results)
    levels_text = (
        f"{level_count} held-out {describe_test_levels(game, settings)}"
        if is_held_out
        else _pluralise_count(level_count, "level")
    )
    sticky_text = (
        f"sticky actions (a {100 * settings.sticky:g}% chance at each step that the previous "
        "action repeats)"
    )
    if sticky_results:
        plain_count = _format_clear_count(*plain_results)
        sticky_count = _format_clear_count(*sticky_results)
        yield (
            f"On {levels_text}, it cleared {plain_count} episodes normally and {sticky_count} with "
            f"{sticky_text}."
        )
    elif is_held_out:
        yield f"The test used {levels_text}."
    if excluded_count := sum(
        not row["sticky"] and row["exposure"] != exposure for row in primary_rows
    ):
        yield (
            f"The count excludes {_pluralise_count(excluded_count, 'level')} that the model has "
            "seen, or may have seen."
        )
    wide_rows = (row for row in all_rows if row["suite"] == WIDE and row["sticky"] in sticky_values)
    if wide_results := aggregate_by_suite(_prefer_unseen_rows(exclude_duplicates(wide_rows))):
        plain_rate, *sticky_rates = map(_format_percentage, wide_results)
        sticky_suffix = (
            f" normally and {sticky_rates[0]} with sticky actions" if sticky_rates else ""
        )
        label = (
            "" if wide_results[0]["exposure"] == "unknown" else f"{wide_results[0]['exposure']} "
        )
        yield (
            f"On {_pluralise_count(wide_results[0]['levels'], f'more {label}level')}, it cleared "
            f"{plain_rate}{sticky_suffix}."
        )
    if separate_results:
        yield (
            f"With one life, {sticky_text} are a much harder test, so those episodes are counted "
            f"separately: it cleared {_format_clear_count(separate_results[0])}."
        )


def _describe_zero_clears(count_text: str, rows: Rows) -> str:
    """Claim no transfer only if the model clears levels that it has seen, and almost no others."""
    non_sticky_rows = [row for row in exclude_duplicates(rows) if not row["sticky"]]
    seen_rows = [row for row in non_sticky_rows if row["exposure"] == "seen"]
    if not seen_rows:
        return f"{count_text}."
    totals = aggregate_rows(seen_rows)
    if totals["clears"] < _MIN_LEARNED_CLEAR_RATE * totals["episodes"]:
        return (
            f"{count_text}. It cleared only {totals['clears']} of {totals['episodes']} "
            "episodes on levels that it has seen, so this does not measure generalisation."
        )
    wide_rows = [row for row in non_sticky_rows if row["suite"] == WIDE]
    wide_clear_count = sum(row["clears"] for row in wide_rows)
    has_transfer = wide_clear_count > _MAX_NO_TRANSFER_CLEAR_RATE * len(wide_rows)
    return (
        f"{count_text}." if has_transfer else f"{count_text}: no transfer from its training levels."
    )


def _describe_mean_return(game: Game, rows: Rows) -> Iterator[str]:
    """Describe the largest suite without sticky actions, which is how other libraries report."""
    non_sticky_rows = [row for row in rows if not row["sticky"]]
    held_out_rows = [row for row in non_sticky_rows if row["suite"] in (HELD_OUT, WIDE)]
    result = max(
        aggregate_by_suite(_prefer_unseen_rows(held_out_rows or non_sticky_rows)),
        key=lambda result: result["levels"],
    )
    interval = result["return_interval"]
    interval_text = (
        f" (95% interval {format_cell('return_interval', interval)})" if interval else ""
    )
    seed_text = (
        f"on {_pluralise_count(result['levels'], 'seed')} "
        f"{_EXPOSURE_DESCRIPTIONS[result['exposure']]}"
    )
    sample_text = (
        seed_text
        if game.seed_effect == "fixes"
        else f"over {_pluralise_count(result['episodes'], 'episode')}"
    )
    yield f"Mean return {format_return(result['return'], interval)}{interval_text} {sample_text}."
    if not interval:
        yield f"No interval: {result['no_interval']}."
    if has_clears(rows):
        yield (
            f"The task reported success in {_format_clear_count(result)} episodes: "
            f"{_format_percentage(result)}, with a 95% interval of "
            f"{format_cell('interval', result['interval'])}."
        )


def _prefer_unseen_rows(rows: Rows) -> Rows:
    """Return the unseen rows, or else the unknown ones, or else all. Only unseen show transfer."""
    row_groups = (
        [row for row in rows if row["exposure"] == exposure] for exposure in ("unseen", "unknown")
    )
    return next(filter(None, row_groups), rows)


def _format_by_sticky(results: Sequence[SuiteResult]) -> str:
    return " and ".join(
        f"mean return {format_return(result['return'], result['return_interval'])} "
        f"at sticky {result['sticky']:g}"
        if "return" in result
        else f"{_format_clear_count(result)} cleared at sticky {result['sticky']:g}"
        for result in results
    )


def _describe_wide_suite(result: SuiteResult) -> str:
    exposure_suffix = (
        " It has seen some of them." if result["exposure"] in ("seen", "partly seen") else ""
    )
    return (
        f"At sticky {result['sticky']:g} it cleared {_format_clear_count(result)} "
        f"levels of the {WIDE} suite: {_format_percentage(result)}, with a 95% interval of "
        f"{format_cell('interval', result['interval'])}.{exposure_suffix}"
    )


def _format_clear_count(*results: SuiteResult) -> str:
    clear_count = sum(result["clears"] for result in results)
    return f"{clear_count} of {sum(result['episodes'] for result in results)}"


def _pluralise_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _format_percentage(result: SuiteResult) -> str:
    """Format the clear rate, with decimals if it would otherwise be rounded to 0% or 100%."""
    clear_rate = result["clears"] / result["episodes"]
    rounded_text = f"{clear_rate:.0%}"
    return f"{round(100 * clear_rate, 2):g}%" if rounded_text in ("0%", "100%") else rounded_text
