"""The trusted worker's calls for the Code view. It runs no user code, and validates all input."""

import json
import re
import shlex
from contextlib import suppress
from typing import Any, Final, Literal, TypedDict

from lab.apps.worker.code_command import format_command
from lab.apps.worker.exercise_goals import ExerciseSpec, GoalResult, HookProbe, check_goal
from lab.apps.worker.sketches import SKETCHES
from lab.envs.wrappers.custom_reward import RewardStep
from lab.errors import LabError
from lab.evaluation.report import Ranking, Report
from lab.formats.documents import require_size
from lab.games.catalogue import GAMES
from lab.learners.ppo.custom_loss import LossBatch
from lab.library.item_formats import ITEM_FORMATS
from lab.library.runs import convert_actor
from lab.state import require_valid, validate_type
from lab.training.checkpoints import RunRecord, read_record
from lab.training.config import list_inapplicable, load_stored_settings, resolve_run_settings
from lab.training.records import LevelResult, ReportResult, Score

_MAX_ROWS: Final = 12_000
_MAX_EPISODES: Final = 100
_IMPLICIT_SETTINGS: Final = ("block", "hooks")
_RESULT_TYPES: Final[dict[str, Any]] = {
    "check": Score | ReportResult | LevelResult,
    "evaluate": Report,
    "rank": Ranking,
}


class HookField(TypedDict):
    name: str
    help: str


class StoredCode(TypedDict):
    id: str
    name: str
    text: str
    game: str
    settings: str
    """The overrides, in the format of the Code view's settings field."""
    decisions: int
    is_finished: bool
    verdict: str


class CodeChecks:
    def list_games(self) -> list[str]:
        return [*GAMES, *SKETCHES]

    def list_hook_fields(self, game_name: str) -> dict[str, list[HookField]]:
        """Return the attributes that hooks can read, by expression, for autocompletion."""
        game = GAMES[game_name] if game_name in GAMES else None
        state_fields, reward_terms = (game.state_fields, game.reward_terms) if game else ((), ())
        state_hook_fields = [HookField(name=name, help="") for name in state_fields]
        return {
            "step": _describe_fields(RewardStep),
            "step.state": state_hook_fields,
            "step.before": state_hook_fields,
            "step.terms": [HookField(name=name, help="") for name in reward_terms],
            "batch": _describe_fields(LossBatch),
        }

    def read_stored_code(self, checkpoint: bytes, source_name: str) -> StoredCode | None:
        """Return the code and settings stored in `checkpoint`, or None if it has no code."""
        record = read_record(checkpoint, source_name)
        if not record.code:
            return None
        name, report = record.code[0]["name"], record.history.reports.get("final")
        return {
            "id": record.id,
            "name": name if re.fullmatch(r"[\w -]{1,60}\.py", name) else "mine.py",
            "text": join_code_text(record),
            "game": record.settings["game"],
            "settings": _format_overrides(record.settings),
            "decisions": record.decisions,
            "is_finished": record.stage == "finished" and report is not None,
            "verdict": report["verdict"] if report else "",
        }

    def validate_checkpoint(self, file_bytes: bytes, run_id: str, text: str) -> None:
        """Raise LabError unless the checkpoint `file_bytes` has the id `run_id` and the code
        `text`.

        Another id would overwrite another run, and other code would misattribute the results.
        """
        source_name = "The sandbox's checkpoint"
        require_size(file_bytes, ITEM_FORMATS["runs"].max_bytes, source_name)
        validated_file = ITEM_FORMATS["runs"].validate(file_bytes, source_name)
        if validated_file.id != run_id or [
            code["text"] for code in read_record(file_bytes).code
        ] != [text]:
            raise LabError(
                f"{source_name} does not match this run and its code, so it was discarded."
            )

    def validate_model(
        self, file_bytes: bytes, file_format: Literal["safetensors", "onnx"]
    ) -> bytes:
        """Validate the sandbox's model file `file_bytes`, and return it in `file_format`."""
        ITEM_FORMATS["models"].validate(file_bytes, "The sandbox's model")
        return convert_actor(file_bytes, file_format)

    def validate_result(self, kind: Literal["check", "evaluate", "rank"], text: str) -> None:
        """Validate the type and size of an evaluation result, which `text` holds as JSON.

        Sizes are limited because the page creates a row per level and a button per episode.
        """
        try:
            result = json.loads(text)
            validate_type(result, _RESULT_TYPES[kind])
            report = result.get("report", result)
            if "report" in result or kind == "evaluate":
                validate_type(report, Report)
                _validate_report_size(report)
            elif kind == "rank":
                ranking = result["ranking"]
                _require_count("ranking", len(ranking), _MAX_EPISODES, minimum=1)
                _require_count("results", max(len(entry["results"]) for entry in ranking), 2)
        except (ValueError, RecursionError) as error:
            raise LabError(f"The sandbox returned an invalid result: {error!s:.300}") from None

    def extract_report(self, result: str) -> str:
        """Return the report in `result` as JSON. A round trip in JS would turn 1.0 into 1."""
        return json.dumps(json.loads(result)["report"])

    def check_goal(
        self, exercise: ExerciseSpec, report_json: str, checkpoint: bytes | None, probe: HookProbe
    ) -> GoalResult:
        """Check an attempt at `exercise`. `checkpoint` is None for a policy or a failed run."""
        record = read_record(checkpoint) if checkpoint else None
        return check_goal(exercise, json.loads(report_json), record, probe)

    def format_command(self, file_name: str, source: str, game: str, settings: str) -> str:
        """Return the terminal command that runs the downloaded plugin as Run does."""
        return format_command(file_name, source, game, settings)


def join_code_text(record: RunRecord) -> str:
    """Return all source files of `record` as one text."""
    if len(record.code) == 1 and record.code[0]["text"]:
        return record.code[0]["text"]
    return "\n".join(f"# {code['name']} ({code['hash']})\n{code['text']}" for code in record.code)


def _format_overrides(stored_settings: dict[str, Any]) -> str:
    """Format the `stored_settings` settings that differ from the preset's defaults.

    A custom task's defaults are unavailable without its code, so only the main settings are listed.
    """
    selectors = {key: stored_settings[key] for key in ("game", "learner", "recipe")}
    setting_names = ["learner", "recipe", "decisions", "seed"]
    with suppress(LabError):
        defaults = resolve_run_settings(selectors | {"hooks": ""}, is_displayed=True).to_dict()
        inapplicable_names = list_inapplicable(
            load_stored_settings(stored_settings | {"hooks": ""})
        )
        skipped_names = (*_IMPLICIT_SETTINGS, *inapplicable_names)
        setting_names += [
            key
            for key in defaults
            if stored_settings[key] != defaults[key] and key not in skipped_names
        ]
    return " ".join(
        f"{key}={shlex.quote(str(stored_settings[key]))}" for key in dict.fromkeys(setting_names)
    )


def _validate_report_size(report: Report) -> None:
    rows, suites = report["rows"], report["suites"]
    row_count = len({row["sticky"] for row in rows}) * sum(len(suite["levels"]) for suite in suites)
    require_valid(len(rows) == row_count, "rows", "one row per level and sticky probability")
    _require_count("rows", len(rows), _MAX_ROWS, minimum=1)
    for row in rows:
        _require_count("episodes", row["episodes"], _MAX_EPISODES)
        _require_count("flawless", row["flawless"], row["episodes"])
    _require_count("suites", len(suites), 8)
    _require_count("results", len(report["results"]), 16)
    _require_count("causes", len(report["causes"]), 200)
    _require_count("details", len(report["verdict"]) + sum(map(len, report["details"])), 5000)


def _require_count(field: str, count: int, maximum: int, minimum: int = 0) -> None:
    require_valid(minimum <= count <= maximum, field, f"a size of {minimum} to {maximum}", count)


def _describe_fields(cls: type) -> list[HookField]:
    """Return the public attributes of `cls`. Only properties have a docstring at run time."""
    return [
        {"name": name, "help": (member.__doc__ or "") if isinstance(member, property) else ""}
        for name, member in vars(cls).items()
        if not name.startswith("_")
    ]
