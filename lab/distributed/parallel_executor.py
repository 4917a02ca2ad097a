"""A gradient executor that distributes the shards over other workers, and those workers' side.

Messages are pickles. They pass only between a run and the workers that it started.
"""

import pickle
import time
from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple, Protocol

from lab.learners.executor import SerialExecutor, ShardLike, WorkerLostError
from lab.learners.generator import WAIT, Computation
from lab.nn import Array
from lab.nn.network import Network

_POLL_SECONDS: Final = 0.02
"""After waiting this long, the executor yields, so that the interface can handle a stop request."""
_TIMEOUT_SECONDS, _TIMEOUT_FACTOR = 10.0, 10
"""A worker has failed after this many seconds plus this multiple of the local shards' time."""


class WorkerConnection(Protocol):
    """A connection to a worker that answers each message with one. A lost one raises OSError."""

    def send(self, message: bytes) -> None: ...

    def receive(self, timeout: float, /) -> bytes | None:
        """Return the next message, or None after `timeout` seconds."""

    def close(self) -> None: ...


class _Request(NamedTuple):
    assignment: tuple[int, dict[int, bytes]] | None
    """The arguments of `assign_shards`, in the first request of an iteration."""
    parameters: Array
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class ParallelExecutor(SerialExecutor):
    """Assigns the shards to this process and the connected workers in turn, at each iteration.

    The result is the same for any number of workers. Shard 0 always stays in this process.
    """

    def __init__(self, network: Network, load_shard: Callable[[int, bytes], ShardLike]) -> None:
        super().__init__(network, load_shard)
        self._starting_connections: list[WorkerConnection] = []
        self._connections: list[WorkerConnection] = []
        self._remote_indices: dict[WorkerConnection, list[int]] = {}
        self._unsent_assignments: dict[WorkerConnection, tuple[int, dict[int, bytes]]] = {}

    @property
    def worker_count(self) -> int:
        """The number of workers that are ready, including this process."""
        return 1 + len(self._connections)

    def add_worker(self, connection: WorkerConnection, init_message: bytes) -> None:
        """The worker receives shards from the first iteration after it answers `init_message`."""
        self._starting_connections.append(connection)
        self._send_message(connection, init_message)

    def accept_workers(self, timeout: float) -> None:
        """Accept each starting worker that answers within `timeout` seconds."""
        for connection in list(self._starting_connections):
            if self._receive_message(connection, timeout) is not None:
                self._starting_connections.remove(connection)
                self._connections.append(connection)

    def close_workers(self) -> None:
        for connection in [*self._starting_connections, *self._connections]:
            self._remove_worker(connection)

    def assign_shards(self, iteration: int, states: Mapping[int, bytes]) -> None:
        self.accept_workers(0)
        indexed_states, stride = list(states.items()), self.worker_count
        super().assign_shards(iteration, dict(indexed_states[::stride]))
        self._shard_count = len(states)
        self._unsent_assignments = {
            connection: (iteration, dict(indexed_states[offset::stride]))
            for offset, connection in enumerate(self._connections, 1)
        }
        self._remote_indices = {
            connection: list(assigned_states)
            for connection, (_, assigned_states) in self._unsent_assignments.items()
        }

    def map_shards[Result](
        self, function: Callable[..., Computation[Result]], *arguments: Any
    ) -> Computation[list[Result]]:
        """Raise WorkerLostError if a worker fails, once all other workers have answered."""
        start_time = time.monotonic()
        for connection in self._remote_indices:
            assignment = self._unsent_assignments.pop(connection, None)
            request = _Request(assignment, self.network.parameters, function, arguments)
            self._send_message(connection, pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
        local_results = yield from super().map_shards(function, *arguments)
        results = dict(zip(self.shards, local_results, strict=True))

        timeout = _TIMEOUT_SECONDS + _TIMEOUT_FACTOR * (time.monotonic() - start_time)
        for connection, shard_indices in self._remote_indices.items():
            if response := (yield from self._await_response(connection, timeout)):
                results.update(zip(shard_indices, pickle.loads(response), strict=True))
        if len(results) < self._shard_count:
            raise WorkerLostError
        return [results[index] for index in sorted(results)]

    def _await_response(
        self, connection: WorkerConnection, timeout: float
    ) -> Computation[bytes | None]:
        deadline = time.monotonic() + timeout
        while connection in self._connections:
            if (response := self._receive_message(connection, _POLL_SECONDS)) is not None:
                return response
            if time.monotonic() > deadline:
                self._remove_worker(connection)
            yield WAIT
        return None

    def _send_message(self, connection: WorkerConnection, message: bytes) -> None:
        try:
            if connection in (*self._starting_connections, *self._connections):
                connection.send(message)
        except OSError:
            self._remove_worker(connection)

    def _receive_message(self, connection: WorkerConnection, timeout: float) -> bytes | None:
        try:
            return connection.receive(timeout)
        except OSError:
            self._remove_worker(connection)
            return None

    def _remove_worker(self, connection: WorkerConnection) -> None:
        for connections in (self._starting_connections, self._connections):
            if connection in connections:
                connections.remove(connection)
                connection.close()


def handle_request(executor: SerialExecutor, message: bytes) -> bytes:
    """Run a ParallelExecutor's request on a worker's own `executor`, and return the response."""
    request: _Request = pickle.loads(message)
    if request.assignment:
        executor.assign_shards(*request.assignment)
    executor.network.parameters[:] = request.parameters
    executor.network.input_layer.refresh_table()
    computation = executor.map_shards(request.function, *request.arguments)
    try:
        while True:
            next(computation)
    except StopIteration as stop:
        return pickle.dumps(stop.value, pickle.HIGHEST_PROTOCOL)
