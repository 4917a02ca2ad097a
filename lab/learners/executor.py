"""The gradient executor: it runs a function on every shard, and sums the shards' gradients.

An algorithm calls the executor and does not know where its shards are. This one keeps them all in
the current process. `lab.distributed.parallel_executor` sends some to other workers.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from lab.learners.generator import Computation
from lab.nn import Array
from lab.nn.network import Network


class ShardLike(Protocol):
    network: Network
    iteration: int
    """The index of the next iteration that this shard can start."""


class WorkerLostError(Exception):
    """A worker failed, and its shards' progress in the current iteration is lost."""


class SerialExecutor:
    """Runs its shards one after another, on one network.

    Args:
        network: The network that all shards in this process share.
        load_shard: Builds the shard of an index from its serialised state.
    """

    def __init__(self, network: Network, load_shard: Callable[[int, bytes], ShardLike]) -> None:
        self.network, self._load_shard = network, load_shard
        self.shards: dict[int, ShardLike] = {}
        self._shard_count = 0

    def assign_shards(self, iteration: int, states: Mapping[int, bytes]) -> None:
        """Hold exactly the shards of `states`, as they are at the start of `iteration`."""
        current_shards = {
            index: shard for index, shard in self.shards.items() if shard.iteration == iteration
        }
        self.shards = {
            index: current_shards.get(index) or self._load_shard(index, state)
            for index, state in states.items()
        }
        self._shard_count = len(states)

    def map_shards[Result](
        self, function: Callable[..., Computation[Result]], *arguments: Any
    ) -> Computation[list[Result]]:
        """Return `function(shard, *arguments)` for every shard, under the current parameters."""
        results = []
        for shard in self.shards.values():
            results.append((yield from function(shard, *arguments)))
        return results

    def sum_gradients[Result](
        self, function: Callable[..., Computation[Result]], *arguments: Any
    ) -> Computation[list[Result]]:
        """Like `map_shards`, for a `function` that writes its gradient to `network.gradient`.

        The shards' gradients are summed there in index order, so the rounding does not depend on
        which worker computed each.
        """
        if self._shard_count == 1:
            return (yield from self.map_shards(function, *arguments))
        outputs = yield from self.map_shards(_extract_gradient, function, *arguments)
        for _, shard_gradient in outputs:
            self.network.gradient += shard_gradient
        return [result for result, _ in outputs]


def _extract_gradient[Result](
    shard: ShardLike, function: Callable[..., Computation[Result]], *arguments: Any
) -> Computation[tuple[Result, Array]]:
    result = yield from function(shard, *arguments)
    gradient = shard.network.gradient.copy()
    shard.network.gradient.view(np.uint8).fill(0)  # filling bytes is much faster in wasm
    return result, gradient
