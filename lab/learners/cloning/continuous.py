"""Behaviour cloning's loss and accuracy for continuous actions."""

from typing import Final

import numpy as np

from lab.nn import Array
from lab.nn.distributions.gaussian import Bounds, Gaussian, compute_action_scaling

_TARGET_STD: Final = 0.2
"""In half-widths of the bounds. It is a floor on the clone's std, so that PPO can still explore."""


def build_gaussian_targets(actions: Array, bounds: Bounds) -> Array:
    """Return the means above the stds, [2 * dimensions, samples], for [samples, dimensions]."""
    stds = np.broadcast_to(_TARGET_STD * compute_action_scaling(bounds)[1], actions.shape)
    return np.vstack([actions.T, stds.T], dtype=np.float32)


def compute_gaussian_cross_entropy(outputs: Array, targets: Array) -> tuple[float, Array]:
    """Return the summed cross-entropy from the target Gaussians to the policy, and its gradient.

        loss = -log p(target_mean) + (target_std / std)**2 / 2

    `outputs` (the means and log stds), `targets` and the gradient are [2 * dimensions, samples].
    """
    (target_means, target_stds), policy = np.split(targets, 2), Gaussian(outputs)
    variance_ratios = (target_stds * np.exp(-outputs[len(target_means) :])) ** 2
    gradient = policy.backward(target_means, np.full(targets.shape[1], -1, outputs.dtype), 0)
    gradient[len(target_means) :] -= variance_ratios
    return float(variance_ratios.sum() / 2 - policy.compute_log_prob(target_means).sum()), gradient


def compute_continuous_accuracy(outputs: Array, actions: Array, bounds: Bounds) -> float:
    """Return the fraction of samples whose mean is within the target's std in every dimension.

    `outputs` has shape [2 * dimensions, samples], and `actions` has shape [samples, dimensions].
    """
    errors = np.clip(outputs[: len(bounds)].T, *np.array(bounds).T) - actions
    return float((abs(errors) <= _TARGET_STD * compute_action_scaling(bounds)[1]).all(1).mean())
