"""The distribution over discrete actions. Arrays have shape [actions, samples] unless stated."""

from collections.abc import Sequence

import numpy as np

from lab.nn import Array


class Categorical:
    """The softmax distribution of `logits`. Its `entropy` has shape [samples]."""

    def __init__(self, logits: Array) -> None:
        self.probabilities, self._log_probabilities = softmax(logits)
        self.entropy: Array = -np.einsum("as,as->s", self.probabilities, self._log_probabilities)

    @staticmethod
    def sample_noise(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """Return Gumbel noise of shape `size`, for `sample`."""
        return to_gumbel_noise(rng.random(size, np.float32))

    @staticmethod
    def sample(logits: Array, noise: Array) -> Array:
        """Return action indices of shape [samples] by the Gumbel-max trick: argmax(logits + noise).

        Training uses this method, because it can draw a whole rollout's noise in one call.
        """
        actions: Array = (logits + noise).argmax(0)
        return actions

    @staticmethod
    def sample_by_inverse_cdf(logits: Array, uniforms: Sequence[float]) -> list[int]:
        """Return, for each sample, the first action whose cumulative probability exceeds its draw.

        `uniforms` has one number in [0, 1) per sample. Evaluation uses this method, because each
        episode has its own random stream and draws one number per decision.
        """
        return list((softmax(logits)[0][:-1].cumsum(0) <= uniforms).sum(0).tolist())

    @staticmethod
    def encode_actions(actions: Array, action_count: int) -> Array:
        """Convert the action indices from `sample` to the one-hot array of `compute_log_prob`."""
        return encode_one_hot(actions.ravel(), action_count)

    def compute_log_prob(self, actions: Array) -> Array:
        """Return log p(a) for the one-hot `actions`, with shape [samples]."""
        log_probs: Array = np.einsum("as,as->s", self._log_probabilities, actions)
        return log_probs

    def backward(self, actions: Array, grad_log_prob: Array, grad_entropy: Array | float) -> Array:
        """Return the loss gradient for the logits, from those for log p(a) and the entropy H.

            grad_logits = grad_log_prob * (actions - p) - grad_entropy * p * (log p + H)

        `actions` is one-hot. `grad_log_prob` and `grad_entropy` have shape [samples].
        """
        grad_logits: Array = self._log_probabilities + self.entropy
        grad_logits *= -grad_entropy
        grad_logits -= grad_log_prob
        grad_logits *= self.probabilities
        grad_logits += actions * grad_log_prob
        return grad_logits


def softmax(logits: Array) -> tuple[Array, Array]:
    """Return the probabilities exp(logits) / sum(exp(logits)) along axis 0, and their logs."""
    shifted_logits = logits - np.maximum.reduce(logits, 0)
    probabilities = np.exp(shifted_logits)
    normaliser = np.add.reduce(probabilities, 0)
    probabilities /= normaliser
    shifted_logits -= np.log(normaliser)
    return probabilities, shifted_logits


def to_gumbel_noise(uniform: Array) -> Array:
    """Convert uniform samples u in [0, 1) to standard Gumbel samples, -log(-log(u))."""
    noise: Array = -np.log(-np.log(np.maximum(uniform, 1e-30)))
    return noise


def encode_one_hot(actions: Array, action_count: int) -> Array:
    """Return the action indices `actions` as a one-hot array of shape [action_count, samples]."""
    return np.equal.outer(np.arange(action_count), actions).astype(np.float32)
