"""Evaluates a model on suites of levels, and builds the report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any, Final, NamedTuple, Self

from lab import __version__
from lab.errors import LabError
from lab.evaluation.aggregation import (
    aggregate_by_suite,
    aggregate_rows,
    get_primary_sticky_values,
    select_primary_rows,
)
from lab.evaluation.comparison import find_differences
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.episodes import EpisodeResult, EpisodeRunner, EpisodeSpec
from lab.evaluation.failures import count_causes, describe_failure
from lab.evaluation.observation_ablation import make_evaluation_policy
from lab.evaluation.policies.interface import (
    ExternalModel,
    ModelSource,
    hash_model_source,
    resolve_model,
)
from lab.evaluation.report import (
    FORMAT_VERSION,
    Exposure,
    FailureRow,
    LevelRow,
    Report,
    ReportLevel,
    ReportSuite,
    Totals,
)
from lab.evaluation.sampling_comparison import SamplingComparison
from lab.evaluation.suites import (
    PROTOCOL_SUITES,
    EvaluationSettings,
    Suite,
    make_custom_suite,
    make_protocol_suites,
)
from lab.evaluation.verdict import format_details, format_verdict
from lab.formats.documents import read_json_object, require_format_version, require_size
from lab.formats.identify import require_kind
from lab.formats.limits import MAX_REPORT_BYTES as MAX_REPORT_BYTES
from lab.formats.model import matches_hash
from lab.games.catalogue import resolve_file_game
from lab.games.interface import Game, Level
from lab.games.level_names import find_level
from lab.settings import build_settings, require_at_most

MAX_EPISODES: Final = 200_000


class EvaluationPart(NamedTuple):
    """The results for some of an evaluation's levels. It can be pickled."""

    results: dict[int, EpisodeResult]
    """By the episode's index in the whole evaluation."""
    exposures: dict[int, Exposure]
    """By the level's index in the whole evaluation."""


class Evaluator:
    _runner: EpisodeRunner
    _part_episodes: list[EpisodeSpec]
    _classified_count: int

    def __init__(
        self,
        model: ModelSource,
        settings: EvaluationSettings,
        suites: Sequence[Suite] | None = None,
        source_name: str = "The model",
        compare_sampling: bool = False,
    ) -> None:
        """Prepare to run `suites`, or by default the campaign and the held-out levels.

        With `compare_sampling`, the report states if sampling the actions scores clearly higher.
        """
        self._hash, self.model = hash_model_source(model), resolve_model(model, source_name)
        self.source, game = model, self.model.game
        self.settings = settings = settings.resolve_for_game(game)
        self.suites = make_protocol_suites(game, settings) if suites is None else suites
        episode_count = sum(len(suite.levels) * suite.episodes for suite in self.suites)
        episode_count *= len(settings.sticky_probabilities)
        require_at_most(MAX_EPISODES, episode_count, "The number of episodes in one evaluation")
        self._episodes = episodes = [
            episode for *_, case_episodes in self._iterate_cases() for episode in case_episodes
        ]
        self._policy = make_evaluation_policy(self.model, settings)
        self._levels = list(dict.fromkeys(episode.level for episode in episodes))
        self._exposures: dict[Level, Exposure] = {}
        self._results: dict[EpisodeSpec, EpisodeResult] = {}
        self.select_part(0, 1)
        can_sample = self._policy.deterministic and not isinstance(self.model, ExternalModel)
        self._compares_sampling = compare_sampling and can_sample
        self._comparison: SamplingComparison | None = None
        self._saved_report: dict[str, Any] | None = None

    @classmethod
    def from_report(
        cls, model: ModelSource, report_file: bytes, source_name: str = "The report"
    ) -> Self:
        """Return an evaluator that repeats a saved report, from its own levels and settings."""
        require_kind(report_file, source_name, "report")
        require_size(report_file, MAX_REPORT_BYTES, source_name)
        report = read_json_object(report_file, source_name)
        require_format_version(report.get("format_version"), FORMAT_VERSION, source_name)
        try:
            saved_hash = report["model"]["hash"]
            if not (
                matches_hash(model, saved_hash)
                if isinstance(model, bytes)
                else model.hash == saved_hash
            ):
                raise LabError(f"{source_name} is for another model: the hashes differ.")
            game = resolve_file_game(
                source_name, report["versions"]["game"], report["versions"]["engine"]
            )
            settings = build_settings(EvaluationSettings, report["settings"])
            suites = [_deserialise_suite(game, settings, suite) for suite in report["suites"]]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise LabError(f"{source_name} is an incomplete report: {error!r:.120}.") from None
        if not any(suite.levels for suite in suites):
            raise LabError(f"{source_name} is an incomplete report: it has no levels.")
        if len({suite.name for suite in suites}) < len(suites):
            raise LabError(f"{source_name} has two suites with the same name.")
        evaluator = cls(model, settings, suites, compare_sampling="sampling_advantage" in report)
        evaluator._saved_report = report
        return evaluator

    def find_differences(self) -> list[str]:
        """Return where the finished evaluation contradicts the report that it repeats, if any."""
        return (
            find_differences(self._saved_report, self.build_report()) if self._saved_report else []
        )

    @property
    def finished(self) -> bool:
        """Whether the selected part is finished, and after all parts also the comparison."""
        if not (self._compares_sampling and self._has_all_results):
            return self._runner.finished and not self._part_episodes
        return bool(self._comparison and self._comparison.finished)

    @property
    def _has_all_results(self) -> bool:
        return len(self._exposures) == len(self._levels) and not self._part_episodes

    @property
    def episode_count(self) -> int:
        return len(self._episodes)

    @property
    def fraction_done(self) -> float:
        return self._runner.fraction_done

    def advance(self, budget: float) -> None:
        """Run about `budget` decisions, and classify the same fraction of the levels' exposure.

        Classification is also slow, so it is spread over the calls.
        """
        self._runner.advance(budget)
        stop_index = int(self.fraction_done * len(self._part_levels))
        for level in self._part_levels[self._classified_count : stop_index]:
            self._exposures[level] = classify_exposure(self.model, level)
        self._classified_count = stop_index
        if self._runner.finished:
            results = map(self._runner.get_result, self._part_episodes)
            self._results.update(zip(self._part_episodes, results, strict=True))
            self._part_episodes = []
        if self._compares_sampling and self._has_all_results:
            self._comparison = self._comparison or self._create_comparison()
            self._comparison.advance(budget)

    def select_part(self, index: int, count: int) -> None:
        """Run only every `count`-th level, from `index`. Call this before `advance`.

        Equal evaluators in other workers run the other parts. After `import_part` has received each
        of those, advance this one until it has finished again, and then build the report.
        """
        self._part_levels, self._classified_count = self._levels[index::count], 0
        level_set = set(self._part_levels)
        self._part_episodes = [episode for episode in self._episodes if episode.level in level_set]
        self._runner = EpisodeRunner(
            self.model.game, self._policy, self._part_episodes, self.settings.seed
        )

    def export_part(self) -> EvaluationPart:
        """Return the results of the selected part, which must have finished."""
        results, exposures = self._results, self._exposures
        return EvaluationPart(
            {
                index: results[episode].explain_deaths()
                for index, episode in enumerate(self._episodes)
                if episode in results
            },
            {i: exposures[level] for i, level in enumerate(self._levels) if level in exposures},
        )

    def import_part(self, part: EvaluationPart) -> None:
        self._results |= {self._episodes[index]: result for index, result in part.results.items()}
        self._exposures |= {self._levels[index]: value for index, value in part.exposures.items()}

    def _create_comparison(self) -> SamplingComparison:
        """Compare on the largest suite, without sticky actions."""
        suite = max(self.suites, key=lambda suite: len(suite.levels))
        greedy_results = {level: self._results[EpisodeSpec(level)] for level in suite.levels}
        return SamplingComparison(self.model, self.settings, greedy_results)

    def run_to_completion(self) -> Report:
        """Run all remaining episodes, and return the report."""
        self.advance(float("inf"))
        return self.build_report()

    def build_rows(self) -> list[LevelRow]:
        """Return one row for each level and sticky probability."""
        game, rows = self.model.game, []
        for suite, level_index, sticky, episodes in self._iterate_cases():
            results = [self._results[episode] for episode in episodes]
            row = LevelRow(
                suite=suite.name,
                level=suite.level_names[level_index],
                sticky=sticky,
                exposure=self._exposures[suite.levels[level_index]],
                episodes=len(results),
                clears=sum(result.cleared for result in results),
                flawless=sum(result.flawless for result in results),
                progress=fmean(result.progress for result in results),
            )
            if not game.has_goal:
                row["return"] = fmean(result.episode_return for result in results)
                if any(result.reports_success for result in results):
                    row["tells_success"] = True
            is_single_level = game.has_goal and game.seed_effect == "none"
            if (
                original_index := 0 if is_single_level else suite.original_indices[level_index]
            ) != level_index:
                row["copy_of"] = suite.level_names[original_index]
            elif level_index and not sticky and self._is_identical(suite, results[0]):
                row["is_identical"] = True
            rows.append(row)
        return rows

    def _is_identical(self, suite: Suite, result: EpisodeResult) -> bool:
        """Return whether `result` only repeats the first episode of `suite`."""
        is_repeatable = self._policy.deterministic and self.model.game.seed_effect == "none"
        return is_repeatable and result == self._results[EpisodeSpec(suite.levels[0])]

    def compute_summary(self) -> Totals:
        """Return the totals of the headline's levels, whether or not the model has seen them."""
        sticky_values = get_primary_sticky_values(self.model.game, self.settings)
        return aggregate_rows(
            row for row in select_primary_rows(self.build_rows()) if row["sticky"] in sticky_values
        )

    def list_failures(self) -> list[FailureRow]:
        """Return one row for each episode that was not flawless."""
        game = self.model.game
        return [
            {
                "suite": suite.name,
                "level": suite.level_names[level_index],
                "sticky": sticky,
                "episode": episode.repeat_index,
                **describe_failure(result, game.limits),
            }
            for suite, level_index, sticky, episodes in self._iterate_cases()
            for episode in episodes
            if game.has_goal and not (result := self._results[episode]).flawless
        ]

    def build_report(self) -> Report:
        """Return the report. The evaluation must have finished."""
        game, rows, failures = self.model.game, self.build_rows(), self.list_failures()
        duplicate_keys = {(row["suite"], row["level"]) for row in rows if "copy_of" in row}
        counted_failures = [
            row for row in failures if (row["suite"], row["level"]) not in duplicate_keys
        ]
        is_deterministic = self._policy.deterministic and game.seed_effect != "loose"
        details = format_details(rows, self.settings, is_deterministic, self.model.kind)
        report: Report = {
            "format_version": FORMAT_VERSION,
            "verdict": format_verdict(game, rows, self.settings),
            "details": list(details),
            "results": aggregate_by_suite(rows),
            "rows": rows,
            "causes": count_causes(counted_failures),
            "mishaps": failures,
            "model": {"hash": self._hash, "decisions": self.model.decisions},
            "settings": self.settings.to_dict(),
            "versions": {
                "lab": __version__,
                "game": game.name,
                "engine": game.engine_version,
                "generator": game.generator_version,
            },
            "suites": list(map(_serialise_suite, self.suites)),
        }
        if self._comparison and (advantage := self._comparison.advantage):
            report["sampling_advantage"] = advantage
            report["details"].insert(0, advantage["description"])
        return report

    def _iterate_cases(self) -> Iterator[tuple[Suite, int, float, list[EpisodeSpec]]]:
        """Yield (suite, level index, sticky probability, episodes) for each row of the report."""
        for suite in self.suites:
            for sticky in self.settings.sticky_probabilities:
                for level_index, level in enumerate(suite.levels):
                    episodes = [
                        EpisodeSpec(level, sticky, repeat_index)
                        for repeat_index in range(suite.episodes)
                    ]
                    yield suite, level_index, sticky, episodes


def _serialise_suite(suite: Suite) -> ReportSuite:
    return {
        "name": suite.name,
        "episodes": suite.episodes,
        "levels": [
            {"name": name, "seed": level.origin and level.origin.seed, "text": level.text}
            for name, level in zip(suite.level_names, suite.levels, strict=True)
        ],
    }


def _deserialise_suite(
    game: Game, settings: EvaluationSettings, stored_suite: ReportSuite
) -> Suite:
    """Rebuild a stored suite. It is a protocol suite only if it has the protocol's levels."""
    name, episode_count = (
        str(stored_suite["name"]),
        EvaluationSettings(episodes=stored_suite["episodes"]).episodes,
    )
    level_texts = [level["text"] for level in stored_suite["levels"]]
    for suite in make_protocol_suites(game, settings) if name in PROTOCOL_SUITES else ():
        if suite.name == name and level_texts == [level.text for level in suite.levels]:
            return replace(suite, episodes=episode_count)
    return make_custom_suite(
        name, [_read_level(game, level) for level in stored_suite["levels"]], episode_count
    )


def _read_level(game: Game, stored_level: ReportLevel) -> Level:
    """Return a stored level. A generated one is regenerated, as its origin affects exposure."""
    name = f"{stored_level['name']:s}"
    if stored_level.get("seed") is not None:
        with suppress(LabError):  # A user's level may have a name with an invalid style.
            if (level := find_level(game, name)) and level.text == stored_level["text"]:
                return level
    return game.parse_stored_level(stored_level["text"], name)
