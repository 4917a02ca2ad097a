"""The callback that logs a run's metrics and evaluation scores as TensorBoard events."""

import time
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.evaluation.tables import format_markdown_table
from lab.learners.interface import Metrics
from lab.settings import Value
from lab.training.callbacks.base import TrainerCallback
from lab.training.trainer import Trainer

_EXCLUDED_KEYS = ("iteration", "decisions", "final", "clears", "episodes", "tells_success")


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise LabError("--tensorboard needs TensorBoard: pip install tensorboard.")


class TensorBoardLogger(TrainerCallback):
    def __init__(self, output_directory: Path, run: Trainer) -> None:
        """Replace any earlier event files, as a crash may have left events past the checkpoint."""
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        directory = output_directory / "tensorboard" / run.id[:8]
        for event_file in directory.glob("events.out.tfevents.*"):
            event_file.unlink()
        self._writer, self._history = EventFileWriter(str(directory)), run.history
        self._metrics_offset = self._evaluation_offset = 0
        self._write_settings(run.settings.to_dict())

    def on_step(self, run: Trainer, metrics: Metrics | None) -> None:
        self._write_new_events()

    def _write_new_events(self) -> None:
        history = self._history
        offsets = len(history.metrics), len(history.checks)
        if offsets == (self._metrics_offset, self._evaluation_offset):
            return
        for row in history.metrics.read_rows(self._metrics_offset):
            self._write_row("training", row)
        for score in history.checks[self._evaluation_offset :]:
            rates = {"clear_rate": score["clears"] / score["episodes"]}
            self._write_row(score["kind"], {**score, **rates})
        self._metrics_offset, self._evaluation_offset = offsets
        self._writer.flush()

    def close(self) -> None:
        self._write_new_events()
        self._writer.close()

    def _write_settings(self, settings: Mapping[str, Value]) -> None:
        """Write `settings` as a table for the Text tab, and for the HParams tab."""
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb
        from tensorboard.plugins.text.summary_v2 import text_pb

        rows = [{"setting": name, "value": value} for name, value in settings.items()]
        table = format_markdown_table(("setting", "value"), rows)
        self._write_summary(text_pb("settings", table), 0)
        self._write_summary(hparams_pb(dict(settings)), 0)

    def _write_row(self, group: str, row: Mapping[str, Any]) -> None:
        from tensorboard.plugins.scalar.summary_v2 import scalar_pb

        for name, value in self._history.omit_unmeasured(row).items():
            if isinstance(value, int | float) and name not in _EXCLUDED_KEYS:
                self._write_summary(scalar_pb(f"{group}/{name}", value), row["decisions"])

    def _write_summary(self, summary: object, step: int) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        self._writer.add_event(Event(summary=summary, step=step, wall_time=time.time()))
