"""Diagnostics of a PPO update."""

import math

import numpy as np

from lab.nn import Array
from lab.nn.distributions.gaussian import Bounds, Gaussian, compute_action_scaling


def compute_approx_kl(log_ratio: Array) -> float:
    """Return mean(ratio - 1 - log(ratio)), Schulman's non-negative estimate of KL(old, new)."""
    return float(np.mean(np.expm1(log_ratio) - log_ratio))


def compute_explained_variance(values: Array, returns: Array) -> float | None:
    """Return 1 - Var(returns - values) / Var(returns), or None if the returns are constant."""
    variance = float(returns.var())
    return 1 - float((returns - values).var()) / variance if variance else None


def normalise_entropy(entropy: float, action_count: int, bounds: Bounds) -> float:
    """Scale an entropy in nats so that the initial policy has 1 and a deterministic one has 0.

    For continuous actions, the result is the standard deviation in half-widths of `bounds`.
    """
    if not bounds:
        return entropy / math.log(action_count)
    midpoints, half_widths = compute_action_scaling(bounds)
    initial_entropy = Gaussian(np.r_[midpoints, np.log(half_widths)][:, None]).entropy.item()
    return math.exp(min((entropy - initial_entropy) / action_count, 700))
