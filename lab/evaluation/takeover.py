"""Rewinds a failed episode, gives a teacher control, and decides when control returns.

A person's takeover runs in Play's worker, which has neither numpy nor `lab.learners`.
"""

from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple

from lab.formats.demo import MAX_TICKS, Demo, verify_demo
from lab.games.interface import Level, Playable
from lab.games.replay import expand_decisions

REWIND_DECISIONS: Final = 12
"""The minimum distance from the start of a correction to the failure: 0.8 seconds."""
REACTION_DECISIONS: Final = 5
"""The run-up that a person needs before the ground ends: a third of a second."""
_STALL_OFFSET: Final = 6
"""A stall counts as a failure this many decisions after the agent reached its furthest column."""

Outcome = Literal["playing", "passed", "failed"]


class Failure(NamedTuple):
    """An episode that ends in a death or a stall. Without `actions`, it asks for a whole demo."""

    level: Level
    actions: Sequence[Any] = ()
    is_stall: bool = False


class Takeover:
    """One attempt of a teacher to pass a failure, in a game that is played tick by tick.

    Args:
        game: The game of `failure`.
        failure: The agent's episode.
        retry_index: Each increment rewinds further, because the failure may already have been
            unavoidable.
        run_up: The takeover begins earlier if the ground would end within this many decisions.
    """

    def __init__(
        self, game: Playable, failure: Failure, retry_index: int = 0, run_up: int = 0
    ) -> None:
        self.game, self.level = game, failure.level
        self.outcome: Outcome = "playing"
        self.decision_count = 0
        """The number of decisions that the teacher has begun."""
        nibbles = [game.nibbles[action] for action in failure.actions]
        playthrough, columns, stable_indices = game.playthrough(self.level), [], [0]
        self.history: list[bytes] = []
        """The observation of each decision before the takeover."""
        for index, nibble in enumerate(nibbles):
            stable_indices += [index] * playthrough.is_stable
            self.history.append(playthrough.observe())
            columns.append(playthrough.column)
            expand_decisions(playthrough, [nibble])
        self._obstacle_column = max(columns, default=None)
        failure_index = len(nibbles)
        if failure.is_stall:
            failure_index = min(columns.index(max(columns)) + _STALL_OFFSET, failure_index)
        latest_index = max(failure_index - REWIND_DECISIONS * (1 + retry_index), 0)
        start_index = max(index for index in stable_indices if index <= latest_index)
        while start_index - 1 in stable_indices and not set(stable_indices).issuperset(
            range(start_index, start_index + run_up)
        ):
            start_index -= 1
        del self.history[start_index:]
        self.playthrough = game.playthrough(self.level)
        self.start_tick = len(expand_decisions(self.playthrough, nibbles[:start_index]))
        self._stable_tick = self.start_tick

    def observe(self) -> bytes:
        return self.playthrough.observe()

    def step(self, action: Any) -> None:
        """Play `action` for one decision."""
        self.tick(self.game.nibbles[action])
        while self.outcome == "playing" and not self.playthrough.at_decision:
            self.tick(self.playthrough.inputs[-1])

    def tick(self, nibble: int) -> Outcome:
        """Play one tick. A death fails a correction, but a whole demo continues after it."""
        playthrough, obstacle_column = self.playthrough, self._obstacle_column
        self.decision_count += playthrough.at_decision
        playthrough.tick(nibble)
        if playthrough.completed:
            self.outcome = "passed"
        elif (obstacle_column is not None and playthrough.deaths) or len(
            playthrough.inputs
        ) >= MAX_TICKS:
            self.outcome = "failed"
        elif playthrough.at_decision and playthrough.is_stable and not playthrough.deaths:
            self._stable_tick = len(playthrough.inputs)
            if obstacle_column is not None and playthrough.column > obstacle_column:
                self.outcome = "passed"
        return self.outcome

    def build_recording(self, metadata: dict[str, object]) -> Demo | None:
        """Return the attempt as a demo with `metadata`, or None if it has failed.

        Of an unfinished whole demo, this returns the part up to the first life's last stable tick.
        """
        inputs, is_full_demo = bytes(self.playthrough.inputs), self._obstacle_column is None
        if is_full_demo and self.outcome == "passed":
            return verify_demo(self.game, self.level, inputs, metadata)
        if is_full_demo and not self.playthrough.deaths and self._stable_tick:
            inputs = inputs[: self._stable_tick]
        elif self.outcome != "passed":
            return None
        metadata = metadata | {"source": "correction", "teacher": metadata["source"]}
        teacher_ticks = ((self.start_tick, len(inputs)),)
        return verify_demo(self.game, self.level, inputs, metadata, teacher_ticks=teacher_ticks)
