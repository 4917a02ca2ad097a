"""The Learner interface, and the budget and network settings that learners share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

import numpy as np

from lab.errors import LabError
from lab.formats.actor import IMAGE_SIZES, Actor, has_valid_convolutions
from lab.formats.demo import Demo
from lab.formats.model import Model
from lab.games.interface import Game
from lab.layout import Layout
from lab.learners.kernels import cover_image, parse_kernels
from lab.nn import Array
from lab.nn.network import Architecture, LayerWeights, Network
from lab.nn.optimisers.optimiser import Optimiser
from lab.settings import Settings, require_at_most, setting

NOMINAL_UNIT_SIZE: Final = 64
"""The cost, in a budget, of a unit that has no samples or decisions."""

MAX_WEIGHTS: Final = 2_000_000
"""This keeps the actor file and the checkpoint within their size limits."""
MAX_ACTIVATIONS: Final = 20_000_000
MAX_IMAGE_ACTIVATIONS: Final = 100_000_000
OBSERVATION_BUDGET_BYTES: Final = 120_000_000
"""The memory that a learner's default settings may use for observations."""
_MAX_DEFAULT_WEIGHTS: Final = 1_000_000

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class BudgetSettings(Settings):
    """Run."""

    seed: int = setting(
        1, "The random seed. The same seed and settings give the same run.", 0, 2**32 - 1, main=True
    )
    decisions: int = setting(
        1_400_000,
        "The training budget: the total number of environment steps (decisions).",
        0,
        10**9,
        main=True,
    )


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """Network and optimiser."""

    hidden: tuple[int, ...] = setting(
        (48,), "The size of each hidden layer, such as 48 or 128,64.", 1, 1024, main=True
    )
    network: str = setting(
        "mlp",
        "The network type: dense layers only (mlp), or convolutions and then dense layers "
        "(cnn), which is the default for images.",
        choices=("mlp", "cnn"),
    )
    convolutions: str = setting(
        "",
        "A cnn's layers as channels x kernel s stride, such as 32x8s4,64x4s2. A rectangular kernel "
        "is written as 8x6x5s4. The default suits the image, and reads every pixel.",
    )
    observation: str = setting(
        "tiles",
        "The network's input: the game's feature vector (tiles), or an image (pixels).",
        choices=("tiles", "pixels"),
    )
    picture_size: int = setting(
        48, "The side length of Skyline's rendered image: 48 or 84 pixels.", 48, 84
    )
    brightest: int = setting(
        255,
        "Pixel values are divided by this. A task's default is the largest value in a sample of "
        "its observations.",
        1,
        255,
    )
    activation: str = setting(
        "tanh", "The activation function of the hidden layers.", choices=("tanh", "relu", "gelu")
    )
    frames: int = setting(
        1, "The number of recent observations that are stacked as the network's input.", 1, 8
    )
    initial_gain: float = setting(
        0.3, "The gain that scales the initial weights of the hidden layers.", 0.01, 10
    )
    beta1: float = setting(0.65, "Adam's β1: the decay rate of the mean gradient.", 0, 0.999)
    beta2: float = setting(
        0.987, "Adam's β2: the decay rate of the mean squared gradient.", 0.5, 0.99999
    )
    adam_epsilon: float = setting(
        2e-4, "Adam's ε, which is added to its denominator to damp small gradients.", 1e-12, 1
    )
    terrain_rate: float = setting(
        1.4, "The learning rate multiplier for weights on terrain tiles.", 0, 100
    )
    object_rate: float = setting(
        5.5, "The learning rate multiplier for weights on ledge and hazard tiles.", 0, 100
    )
    number_rate: float = setting(
        3.8,
        "The learning rate multiplier for weights on the observation's scalar features.",
        0,
        100,
    )
    focus: float = setting(
        2.5,
        "The distance from the agent, in tiles, at which a tile's learning rate is halved. 0 "
        "disables this scaling.",
        0,
        100,
    )
    block: int = setting(
        0,
        "Gradients are summed in blocks of this many samples, which fixes their rounding. "
        "0 is the whole minibatch. The page uses 64, or 512 for fast with a small network.",
        0,
        65_536,
    )

    def build_architecture(self, layout: Layout) -> Architecture:
        """Return the architecture for `layout`. Raise LabError if it exceeds the size limits."""
        architecture = self.build_unchecked_architecture(layout)
        if architecture.kernels and not has_valid_convolutions(architecture):
            grid_size = " × ".join(map(str, architecture.feature_map_shapes[0][1:3]))
            raise LabError(f"These convolutions do not fit a grid of {grid_size}.", "convolutions")
        description = "The weight count from hidden and frames"
        require_at_most(MAX_WEIGHTS, architecture.weight_count, description, "hidden")
        return architecture

    def build_unchecked_architecture(self, layout: Layout) -> Architecture:
        if self.observation == "pixels" and not layout.image:
            if not layout.make_pixel_layout:
                raise LabError(
                    "observation cannot be pixels, because this game has no image observation.",
                    "observation",
                )
            if self.picture_size not in IMAGE_SIZES:
                raise LabError("picture_size must be 48 or 84.", "picture_size")
            layout = layout.make_pixel_layout(self.picture_size)
        architecture = Architecture(layout, self.hidden, self.activation, self.frames)
        if layout.image:
            architecture = replace(architecture, max_pixel_value=self.brightest)
        if self.network == "mlp":
            if self.convolutions:
                raise LabError("convolutions applies only if network is cnn.", "convolutions")
            return architecture
        if not layout.grid:
            raise LabError("network=cnn requires an image or a tile observation.", "network")
        return replace(architecture, kernels=parse_kernels(self.convolutions, layout.grid))

    def resolve_convolutions(self, layout: Layout) -> str:
        """Return the `convolutions` that a new run stores. The default covers the whole image."""
        architecture = self.build_unchecked_architecture(layout)
        if self.convolutions or not architecture.kernels:
            return self.convolutions
        kernels = cover_image(architecture.kernels, architecture.feature_map_shapes[0])
        return "" if kernels == architecture.kernels else ",".join(map(str, kernels))

    def compute_capped_defaults(self, layout: Layout) -> dict[str, object]:
        """Return default settings that keep a run on a large observation within the limits."""
        if (architecture := self.build_unchecked_architecture(layout)).kernels:
            return {}
        max_width = max(_MAX_DEFAULT_WEIGHTS // architecture.feature_count, 1)
        return {"hidden": (min(self.hidden[0], max_width), *self.hidden[1:])}

    def compute_max_batch_size(self, layout: Layout) -> int:
        """Return how many images, with their feature maps, fit within MAX_IMAGE_ACTIVATIONS."""
        shapes = self.build_unchecked_architecture(layout).feature_map_shapes
        return MAX_IMAGE_ACTIVATIONS // max(sum(shape.size for shape in shapes), 1)

    def build_actor(self, game: Game, layers: LayerWeights) -> Actor:
        return Actor.from_architecture(game, self.build_architecture(game.layout), layers)

    def compute_proximity(self, layout: Layout) -> Array:
        """Return 1 / (1 + (distance from the agent / focus)**2), with shape [rows, columns]."""
        rows, columns = np.indices((layout.rows, layout.columns))
        distance = np.hypot(rows - layout.centre[0], columns - layout.centre[1])
        proximity: Array = 1 / (1 + (distance / (self.focus or np.inf)) ** 2)
        return proximity

    def compute_input_rate_scales(self, layout: Layout) -> Array:
        """Return the learning rate multiplier of each dense input, with shape [input_size]."""
        proximity = self.compute_proximity(layout)
        plane_scales = np.where(np.arange(len(layout.planes)), self.object_rate, self.terrain_rate)
        float_scales = np.full(len(layout.floats), self.number_rate)
        return np.tile(
            np.concatenate([np.outer(plane_scales, proximity).ravel(), float_scales]), self.frames
        )

    def build_optimiser(self, network: Network) -> Optimiser:
        rate_scales = self.compute_input_rate_scales(network.shape.layout)
        return Optimiser(network, (self.beta1, self.beta2), self.adam_epsilon, rate_scales)


class Work(NamedTuple):
    update_samples: int = 0
    metrics: Metrics | None = None
    """The metrics of the iteration that this work completed, if any."""


class Learner(ABC):
    """An algorithm that works in fixed units, so a budget never changes its result."""

    def advance(self, budget: int) -> Work:
        """Run at least one unit, then more while they fit in `budget` samples or decisions.

        It stops early at the end of an iteration, or to wait for another worker.
        """
        spent_budget = update_samples = 0
        while not self.finished:
            unit_size = self.unit_size()
            if spent_budget and spent_budget + unit_size > budget:
                break
            spent_budget += unit_size
            work = self.run_unit()
            update_samples += work.update_samples
            if work.metrics is not None or self.is_waiting:
                return Work(update_samples, work.metrics)
        return Work(update_samples)

    @property
    def is_waiting(self) -> bool:
        return False

    @property
    @abstractmethod
    def finished(self) -> bool: ...

    @abstractmethod
    def unit_size(self) -> int:
        """Return the number of samples or decisions in the next unit."""

    @abstractmethod
    def run_unit(self) -> Work:
        """Run the next unit of work."""

    @abstractmethod
    def model(self) -> Model:
        """Return the current model. The run adds the record of its training levels."""

    def export_demos(self) -> list[Demo]:
        """Return the learner's completed episodes that are worth saving as demos, best first."""
        return []

    @abstractmethod
    def save(self) -> Mapping[str, object]:
        """Return the state needed to resume exactly, as JSON values, bytes and arrays."""

    @abstractmethod
    def restore(self, saved: Any) -> None:
        """Load the result of `save`. Raise for an invalid `saved`, for example by `lab.state`."""


class PretrainingStage(Learner):
    """A stage with no iterations, whose model becomes the initial model of training."""

    state_bytes = 0
    """The maximum size of its saved state, apart from its networks."""

    @property
    @abstractmethod
    def fraction_done(self) -> float: ...

    def get_messages(self) -> list[str]:
        """Return the messages for the user, after the stage has finished."""
        return []
