"""Fits an actor to a teacher's decisions, starting from random weights or from a trained actor."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Final, NamedTuple

import numpy as np

from lab.formats.actor import Actor
from lab.games.interface import Game
from lab.layout import push_frame
from lab.learners.generator import NOMINAL_UNIT, Computation, Unit
from lab.learners.interface import NetworkSettings
from lab.learners.teaching.recordings import Recording
from lab.nn import Array
from lab.nn.architecture import Architecture
from lab.nn.distributions.categorical import encode_one_hot, softmax
from lab.nn.distributions.gaussian import compute_action_scaling
from lab.nn.gru import RecurrentInput
from lab.nn.inputs import EncodedBatch
from lab.nn.network import Network

HIDDEN_SIZES: Final = (48,)
_BATCH_SIZE: Final = 64
_LEARNING_RATE: Final = 0.025
_LABEL_SMOOTHING: Final = 0.1
_INITIAL_GAINS: Final = 0.05, [1.0]
_OPTIMISER_SETTINGS: Final = NetworkSettings(
    beta1=0.9,
    beta2=0.987,
    adam_epsilon=2e-3,
    terrain_rate=2.5,
    object_rate=7,
    number_rate=2,
    focus=1.4,
)
_MAX_UPDATES: Final = 1000
_MIN_UPDATES: Final = 50
_MAX_OPERATIONS: Final = 22_000_000
"""Updates times multiplications per sample. It bounds the time of a fit for a large network."""
_FINE_TUNING_RATE: Final = 0.002
_ANCHOR_FRACTION: Final = 0.75
_MIN_LOGIT_MARGIN: Final = 2.0


class _Samples(NamedTuple):
    inputs: EncodedBatch
    targets: Array
    """Action probabilities or continuous actions, with shape [actions, samples]."""
    states: Array
    """The initial actor's GRU state before each sample, with shape [units, samples]."""


class Student:
    """Each fit begins at the initial weights, so it depends only on the recordings and `seed`.

    Args:
        game: The game, whose observations the recordings hold.
        architecture: The network's shape.
        parent: The trained actor to begin with, or None for random weights.
        seed: Fixes the random weights and the minibatches.
    """

    def __init__(
        self, game: Game, architecture: Architecture, parent: Actor | None, seed: int
    ) -> None:
        self._game, self._seed = game, seed
        self._network, self._initial_network = (
            Network(architecture, [game.bounds or len(game.actions)]) for _ in range(2)
        )
        if parent:
            self._initial_network.load_head(0, parent.layers)
        else:
            self._initial_network.initialise_weights(*_INITIAL_GAINS, np.random.default_rng(seed))
        self.actor = self._build_actor(self._initial_network)
        """The result of the last complete fit."""
        self._labels_by_level = defaultdict[str, list[_Samples]](list)
        self.label_count = 0
        self._anchors: list[_Samples] = []
        self._parent_weight = 0.0

    def add_labels(self, recording: Recording) -> None:
        """Add the teacher's decisions in `recording` to the next fit."""
        if not recording.label_indices:
            return
        samples, action_count = self._encode_recording(recording), len(self._game.actions)
        actions = np.array([recording.actions[index] for index in recording.label_indices])
        if self._game.bounds:
            targets = actions.clip(*np.transpose(self._game.bounds)).T
        else:
            targets = encode_one_hot(actions, action_count) * (1 - _LABEL_SMOOTHING)
            targets += _LABEL_SMOOTHING / action_count
        samples = samples._replace(targets=targets.astype(np.float32))
        self._labels_by_level[recording.level.digest].append(samples)
        self.label_count += len(actions)

    def set_anchors(
        self, recordings: Sequence[Recording], parent_weight: float
    ) -> Computation[None]:
        """Make each fit preserve the parent's outputs at the labelled decisions of `recordings`.

        `parent_weight`, from 0 to 1, is how well the parent plays. It raises the fraction of
        anchors in a minibatch, and lowers the learning rate.
        """
        for recording in recordings:
            if recording.label_indices:
                yield NOMINAL_UNIT
                self._anchors.append(self._encode_recording(recording))
        self._parent_weight = parent_weight * bool(self._anchors)
        if self._game.bounds or not self._anchors:
            return
        # DQN's outputs are action values that differ little. Scaling them keeps the greedy policy,
        # and gives the cross-entropy something to preserve.
        logits = np.sort(np.hstack([anchor.targets for anchor in self._anchors]), 0)[-2:]
        scale = max(_MIN_LOGIT_MARGIN / max(float(np.ptp(logits, 0).mean()), 1e-3), 1)
        *layers, (weight, bias) = self._initial_network.export_head(0)
        self._initial_network.load_head(0, [*layers, (weight * scale, bias * scale)])
        self._anchors = [
            anchor._replace(targets=softmax(anchor.targets * scale)[0]) for anchor in self._anchors
        ]

    def fit(self, min_epochs: int = 0) -> Computation[None]:
        """Minimise the cross-entropy, or the squared error of continuous actions, and set `actor`.

        The number of updates depends on the network's size, and gives at least `min_epochs`.
        """
        if not (label_count := self.label_count):
            return
        network, rng = self._network, np.random.default_rng(self._seed)
        network.load_head(0, self._initial_network.export_head(0))
        optimiser = _OPTIMISER_SETTINGS.build_optimiser(network)
        # The order of arrival, which a reload or a class's pool changes, must not affect the fit.
        labels = chain(*map(self._labels_by_level.__getitem__, sorted(self._labels_by_level)))
        all_inputs, all_targets, all_states = zip(*labels, *self._anchors, strict=True)
        inputs = network.encoder.concatenate(all_inputs)
        targets, states = np.hstack(all_targets), np.hstack(all_states)
        anchor_count = round(_BATCH_SIZE * _ANCHOR_FRACTION * self._parent_weight)
        update_count = max(self._count_updates(), min_epochs * label_count // _BATCH_SIZE)
        learning_rate = self._get_learning_rate()
        for update_index in range(update_count):
            yield Unit(_BATCH_SIZE, is_update=True)
            indices = rng.integers(label_count, size=_BATCH_SIZE).astype(np.intp)
            if anchor_count:
                indices[:anchor_count] = rng.integers(label_count, len(inputs), anchor_count)
            recurrent_input = RecurrentInput(states.take(indices, 1)) if len(states) else None
            [outputs] = network.forward(inputs.take(indices), recurrent_input)
            network.backward([self._compute_gradient(outputs, targets.take(indices, 1))])
            optimiser.step(learning_rate * (1 - update_index / update_count), _BATCH_SIZE)
        self.actor = self._build_actor(network)

    def _compute_gradient(self, outputs: Array, targets: Array) -> Array:
        """Return the loss gradient for `outputs`. A Gaussian's log stds get none."""
        if not self._game.bounds:
            return softmax(outputs)[0] - targets
        half_widths = compute_action_scaling(self._game.bounds)[1][:, None]
        grad_means = (outputs[: len(targets)] - targets) / half_widths**2
        return np.vstack([grad_means, np.zeros_like(grad_means)])

    def _count_updates(self) -> int:
        architecture = self._network.shape
        shapes = architecture.feature_map_shapes
        operation_count = self._network.parameters.size + sum(
            kernel.area * input_shape.channels * output_shape.size
            for kernel, input_shape, output_shape in zip(
                architecture.kernels, shapes, shapes[1:], strict=False
            )
        )
        return min(max(_MAX_OPERATIONS // operation_count, _MIN_UPDATES), _MAX_UPDATES)

    def _get_learning_rate(self) -> float:
        """Interpolate geometrically by the parent's weight, and divide by the relative size."""
        architecture = self._network.shape
        learning_rate = _LEARNING_RATE * math.pow(
            _FINE_TUNING_RATE / _LEARNING_RATE, self._parent_weight
        )
        unit_count = sum(architecture.hidden) + sum(
            shape.size for shape in architecture.feature_map_shapes[1:][-1:]
        )
        return learning_rate * min(sum(HIDDEN_SIZES) / max(unit_count, 1), 1)

    def _encode_recording(self, recording: Recording) -> _Samples:
        """Return the labelled decisions of `recording`, with the initial network's outputs.

        A GRU trains one step at a time from stored states (Kapturowski et al., 2019).
        """
        network, indices = self._initial_network, np.array(recording.label_indices, np.intp)
        frame_stacks, frame_stack, memory_size = [], None, network.shape.memory
        for observation in recording.observations[: recording.label_indices[-1] + 1]:
            frame_stack = push_frame(frame_stack, observation, network.shape.frames)
            frame_stacks.append(frame_stack)
        if not memory_size:
            frame_stacks = [frame_stacks[index] for index in indices]
            indices = np.arange(len(indices))
        inputs = network.encoder.encode(b"".join(frame_stacks))
        states = np.zeros((memory_size, len(inputs)), np.float32)
        [outputs] = network.forward(inputs, RecurrentInput(states[:, :1]) if memory_size else None)
        if memory_size:
            states[:, 1:] = network.gru_layers[0].outputs[:, :-1]
        targets = outputs[: len(self._game.actions)].take(indices, 1)
        return _Samples(inputs.take(indices), targets, states.take(indices, 1))

    def _build_actor(self, network: Network) -> Actor:
        return Actor.from_architecture(self._game, network.shape, network.export_head(0))
