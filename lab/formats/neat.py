"""The NEAT model file: a sparse feed-forward network of any topology.

Edge `i` adds `weights[i]` times the value of `sources[i]` to the node `targets[i]`. Source indices
cover the dense observation and then the nodes, and each source precedes its target. A node's value
is its bias plus its weighted inputs, clipped to [-1, 1]. The last nodes are the logits, which are
not clipped.
"""

from dataclasses import dataclass
from typing import Final, Self

import numpy as np

from lab.errors import LabError
from lab.formats.model import Model, ModelContents
from lab.games.interface import Game
from lab.nn import Array

MAX_GENES: Final = 20_000
_TENSOR_DTYPES = {"biases": "<f4", "sources": "<i4", "targets": "<i4", "weights": "<f4"}


@dataclass(frozen=True, eq=False)
class NeatNetwork(Model):
    kinds = ("neat",)

    biases: Array
    sources: Array
    targets: Array
    weights: Array

    def to_contents(self) -> ModelContents:
        return {
            name: getattr(self, name).astype(dtype) for name, dtype in _TENSOR_DTYPES.items()
        }, {}

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        tensors, _ = contents
        dtypes = {name: tensor.dtype.str for name, tensor in tensors.items() if tensor.ndim == 1}
        if dtypes != _TENSOR_DTYPES or len(tensors) != len(_TENSOR_DTYPES):
            raise LabError(
                f"{source_name} must hold four vectors: float32 biases and weights, "
                "and int32 sources and targets."
            )
        biases, sources, targets, weights = (tensors[name] for name in _TENSOR_DTYPES)
        if len(biases) + len(weights) > MAX_GENES:
            raise LabError(
                f"{source_name} has more than the limit of {MAX_GENES:,} nodes and links."
            )
        if len(biases) < len(game.actions) or not len(sources) == len(targets) == len(weights):
            raise LabError(
                f"{source_name} needs a node per action, and a source and a target per weight."
            )
        if not (np.isfinite(biases).all() and np.isfinite(weights).all()):
            raise LabError(f"{source_name} holds a value that is not finite.")
        if ((targets < 0) | (targets >= len(biases))).any():
            raise LabError(f"{source_name} has a link to a node that does not exist.")
        if ((sources < 0) | (sources >= game.layout.dense_size + targets)).any():
            raise LabError(f"{source_name} has a link that is not feed-forward.")
        return cls(game, biases, sources, targets, weights)
