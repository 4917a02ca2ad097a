"""The policy of a squashed actor: `action = tanh(sample) * scale + offset`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lab.evaluation.policies.actor import ActorPolicy
from lab.formats.squashed_actor import SquashedActor
from lab.games.action_outputs import get_action_scale


class SquashedPolicy(ActorPolicy):
    def __init__(self, model: SquashedActor, sampled: bool) -> None:
        super().__init__(model.actor, sampled)
        self._scale, self._offset = get_action_scale(model.game)

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Any]:
        unit_actions = np.tanh(super().act(env_indices, observations))
        return list((unit_actions * self._scale + self._offset).tolist())
