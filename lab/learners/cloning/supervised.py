"""Supervised training of an actor by cross-entropy. Cloning and distillation both use it."""

import math
from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from lab.learners.cloning.config import CloningSettings
from lab.learners.generator import Computation, Unit
from lab.nn import Array
from lab.nn.distributions.categorical import softmax
from lab.nn.inputs import EncodedBatch
from lab.nn.minibatches import shuffle_indices, split_range
from lab.nn.network import Network
from lab.nn.optimisers.optimiser import OptimiserState
from lab.state import Count, require_valid

_INFERENCE_BATCH_SIZE = 2048


class _EpochState(TypedDict):
    order: Array
    done: Count
    """The number of samples processed in the current epoch."""


class TrainerState(TypedDict):
    optimiser: OptimiserState
    epochs: _EpochState
    losses: list[float]
    """The mean loss of each complete epoch, then the summed loss of the current one."""


class SupervisedTrainer:
    """Fits `network` to `targets`, which have shape [outputs, observations].

    They are probabilities, unless `compute_loss` replaces `compute_cross_entropy`.
    """

    def __init__(
        self,
        network: Network,
        observations: Sequence[bytes],
        targets: Array,
        settings: CloningSettings,
        rng: np.random.Generator,
        compute_loss: Callable[[Array, Array], tuple[float, Array]] | None = None,
    ) -> None:
        self._compute_loss = compute_loss or compute_cross_entropy
        self.network, self._settings, self.rng = network, settings, rng
        self._optimiser = settings.build_optimiser(network)
        # A random subset represents every demo, whatever their order.
        indices = np.sort(rng.permutation(len(observations))[: settings.clone_samples])
        self.sample_count, self._targets = len(indices), targets.take(indices, 1)
        batches = _encode_in_batches(network, [observations[index] for index in indices.tolist()])
        self._inputs = network.encoder.concatenate(batches)
        updates_per_epoch = math.ceil(self.sample_count / settings.clone_batch)
        min_epoch_count = math.ceil(settings.clone_updates / updates_per_epoch)
        self._epoch_count = max(settings.clone_epochs, min_epoch_count)
        self._permutation = shuffle_indices(self._inputs, settings.clone_batch, rng)
        self._offset, self._loss_sum = 0, 0.0
        self.losses: list[float] = []
        """The mean loss of each complete epoch."""

    def train(self) -> Computation[None]:
        """Run the remaining epochs, with one optimiser step for each minibatch."""
        network, settings, batch_size = self.network, self._settings, self._settings.clone_batch
        while not self.finished:
            inputs = self._inputs.take(self._permutation)
            for minibatch in split_range(self._offset, self.sample_count, batch_size):
                loss_sum = self._loss_sum
                for block in split_range(
                    minibatch.start, minibatch.stop, settings.block or batch_size
                ):
                    self._offset = block.start
                    yield Unit(block.stop - block.start, is_update=True)
                    logits = network.forward(inputs.slice(block.start, block.stop))[0]
                    targets = self._targets.take(self._permutation[block], 1)
                    loss, grad_logits = self._compute_loss(logits, targets)
                    network.backward([grad_logits])
                    loss_sum += loss
                rate_scale = self.fraction_remaining if settings.clone_anneal else 1
                self._optimiser.step(
                    settings.clone_rate * rate_scale, minibatch.stop - minibatch.start
                )
                self._loss_sum = loss_sum
            self.losses.append(self._loss_sum / self.sample_count)
            self._offset, self._loss_sum = 0, 0.0
            if not self.finished:
                self._permutation = shuffle_indices(self._inputs, batch_size, self.rng)

    @property
    def finished(self) -> bool:
        return len(self.losses) == self._epoch_count

    @property
    def fraction_remaining(self) -> float:
        total_samples = self._epoch_count * self.sample_count
        return (total_samples - len(self.losses) * self.sample_count - self._offset) / total_samples

    def save(self) -> TrainerState:
        """Return the state at the last minibatch boundary, and the position in the epoch."""
        return {
            "optimiser": self._optimiser.save(),
            "epochs": {"order": self._permutation, "done": self._offset},
            "losses": [*self.losses, self._loss_sum],
        }

    def restore(self, saved: TrainerState) -> int:
        """Restore the last minibatch boundary. Return how many samples were processed after it."""
        self._optimiser.restore(saved["optimiser"])
        *self.losses, self._loss_sum = saved["losses"]
        permutation, offset = saved["epochs"]["order"], saved["epochs"]["done"]
        sample_count, epoch_count = self.sample_count, self._epoch_count
        is_permutation = permutation.dtype.kind == "i" and np.array_equal(
            np.sort(permutation), range(sample_count)
        )
        require_valid(
            is_permutation, "order", f"a permutation of {sample_count} indices", permutation
        )
        require_valid(offset < sample_count, "done", f"fewer than {sample_count} samples", offset)
        require_valid(len(self.losses) <= epoch_count, "losses", f"at most {epoch_count} epochs")
        self._permutation, self._offset = permutation, offset - offset % self._settings.clone_batch
        return offset - self._offset


def compute_cross_entropy(logits: Array, targets: Array) -> tuple[float, Array]:
    """Return the loss -sum(targets * log softmax(logits)) and its gradient for `logits`.

    `logits`, the probabilities `targets` and the gradient have shape [actions, samples].
    """
    probabilities, log_probs = softmax(logits)
    return -float(np.einsum("as,as", log_probs, targets)), probabilities - targets


def predict_actions(network: Network, observations: Sequence[bytes]) -> Array:
    """Return the most probable action for each observation."""
    actions: Array = compute_logits(network, observations).argmax(0)
    return actions


def compute_logits(network: Network, observations: Sequence[bytes]) -> Array:
    """Return the network's logits, with shape [actions, observations]."""
    batches = _encode_in_batches(network, observations)
    return np.hstack([network.forward(batch)[0] for batch in batches])


def _encode_in_batches(network: Network, observations: Sequence[bytes]) -> list[EncodedBatch]:
    batches = split_range(0, len(observations), _INFERENCE_BATCH_SIZE)
    return [network.encoder.encode(b"".join(observations[batch])) for batch in batches]
