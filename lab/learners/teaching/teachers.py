"""Teachers that are models or functions, and a simulation of a sloppy player."""

from collections.abc import Iterator
from random import Random
from typing import Any, Final

from lab.evaluation.policies import make_policy
from lab.evaluation.takeover import Takeover
from lab.formats.model import Model
from lab.games.interface import Playable, Playthrough
from lab.learners.teaching.recordings import transform_observation
from lab.learners.teaching.task_takeover import TaskTakeover

AnyTakeover = Takeover | TaskTakeover

CORRECTION_TIMEOUT: Final = 60
"""The decisions after which a model's correction has failed: four seconds."""
_PAUSE_PROBABILITY: Final = 0.03
_LAPSE_PROBABILITY: Final = 0.005
_UNDIRECTED_DASH_PROBABILITY: Final = 0.2


class Teacher:
    """Plays takeovers with the greedy policy of `model`."""

    def __init__(self, model: Model, rng: Random) -> None:
        self._game, self._policy, self._rng = model.game, make_policy(model), rng

    def play_takeover(self, takeover: AnyTakeover, max_decisions: int) -> None:
        """Play until `takeover` has an outcome, or for `max_decisions` decisions."""
        self.start_episode(takeover.history)
        while takeover.outcome == "playing" and takeover.decision_count < max_decisions:
            takeover.step(self.select_action(takeover.observe()))

    def start_episode(self, history: list[bytes]) -> None:
        """Reset the policy, and show it the observations in `history` to fill its memory."""
        self._policy.start_episode(0, self._rng)
        for observation in history:
            self.select_action(observation)

    def select_action(self, observation: bytes) -> Any:
        return self._policy.act([0], [transform_observation(self._game, observation)])[0]


class NoisyTeacher(Teacher):
    """Adds timing errors to a model. This simulates a player, and is not fitted to any person."""

    def play_takeover(self, takeover: AnyTakeover, max_decisions: int) -> None:
        assert isinstance(takeover, Takeover)
        self.start_episode(takeover.history)
        playthrough = takeover.playthrough
        for nibble in self.generate_inputs(takeover.game, playthrough):
            has_timed_out = playthrough.at_decision and takeover.decision_count >= max_decisions
            if takeover.outcome != "playing" or has_timed_out:
                return
            takeover.tick(nibble)

    def generate_inputs(self, game: Playable, playthrough: Playthrough) -> Iterator[int]:
        """Yield the buttons for each tick of `playthrough`, which the caller advances.

        The model observes every 3 to 6 ticks, off the decision grid, and its input is 0 to 2 ticks
        late. It sometimes pauses, has lapses that are often fatal, and may dash with no direction.
        """
        rng, masks = self._rng, dict(game.buttons)
        buttons = playthrough.inputs[-1] if playthrough.inputs else 0
        while True:
            target_buttons = game.nibbles[self.select_action(playthrough.observe())]
            if (
                target_buttons & masks.get("dash", 0)
                and rng.random() < _UNDIRECTED_DASH_PROBABILITY
            ):
                target_buttons &= ~masks["right"]
            delay_ticks = rng.randint(0, 2)
            inputs = [buttons] * delay_ticks + [target_buttons] * (rng.randint(3, 6) - delay_ticks)
            pose = dict(zip(playthrough.pose_fields, playthrough.pose(), strict=True))
            if pose.get("grounded") and rng.random() < _PAUSE_PROBABILITY:
                inputs = [0] * rng.randint(20, 90)
            elif rng.random() < _LAPSE_PROBABILITY:
                inputs = [buttons & ~masks.get("jump", buttons)] * rng.randint(15, 30)
            yield from inputs
            buttons = inputs[-1]
