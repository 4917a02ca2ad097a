"""Measures what a user's hooks compute, for the goals of exercises. It runs in the sandbox."""

from typing import Any, Final

import numpy as np

from lab.games.interface import Game
from lab.games.task import sample_observations
from lab.games.user_spaces import to_user_observation
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.custom_loss import LossBatch
from lab.plugins import Function

_PROBE_DECISIONS: Final = 200
_PROBE_RATIOS: Final = (1.0, 0.05, 0.5, 0.75, 1.3, 2.0, 20.0)
_MIN_GRADIENT_SCALE: Final = 0.5


def count_observed_features(observe: Function, game: Game) -> int:
    """Return how many features of `game`'s observation influence the output of `observe`.

    A feature counts if reversing its values over a random rollout changes an output. The first half
    of the outputs is discarded, since a hook that stacks frames remembers the previous rollout.
    """
    samples = sample_observations(game, _PROBE_DECISIONS)
    observations = np.array(
        [to_user_observation(game, compact_observation) for compact_observation in samples]
    )

    def compute_outputs(inputs: Any) -> Any:
        return np.array([np.array(observe(row.copy())) for row in inputs])[len(inputs) // 2 :]

    baseline_outputs, feature_count = compute_outputs(observations), 0
    for index in range(observations.shape[1]):
        perturbed_inputs = observations.copy()
        perturbed_inputs[:, index] = observations[::-1, index]
        feature_count += not np.allclose(compute_outputs(perturbed_inputs), baseline_outputs)
    return feature_count


def is_unclipped_surrogate(policy_loss: Function, settings: PpoSettings) -> bool:
    """Return whether `policy_loss` follows the advantage at every probability ratio.

    At a ratio of 1, the gradient for `log_prob` must be at least half that of
    `-mean(ratio * advantages)`. At the other ratios it must have the same sign, where a clipped
    loss has a gradient of 0.
    """
    from autograd import grad
    from autograd.numpy import mean

    ratios = np.tile(_PROBE_RATIOS, 2)
    advantages = np.repeat([1.0, -1.0], len(_PROBE_RATIOS))
    old_log_prob = np.full_like(ratios, -4.0)

    def compute_loss(log_prob: Any) -> Any:
        batch = LossBatch(
            log_prob=log_prob,
            old_log_prob=old_log_prob.copy(),
            entropy=np.ones_like(ratios),
            advantages=advantages.copy(),
            returns=advantages.copy(),
            values=np.zeros_like(ratios),
            settings=settings,
        )
        return mean(policy_loss(batch))

    gradient_scales = -grad(compute_loss)(old_log_prob + np.log(ratios)) * advantages * len(ratios)
    return bool(
        (gradient_scales > 0).all() and (gradient_scales[ratios == 1] >= _MIN_GRADIENT_SCALE).all()
    )
