"""Messages between two processes, over a socket and optional shared memory."""

import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

_LENGTH_HEADER: Final = struct.Struct("Q")
_POLL_SECONDS: Final = 0.25


class Channel:
    """One end of a connection. No call blocks for ever on a peer that cannot respond.

    Args:
        connection: one socket of a pair. It carries each message's length.
        check_peer: called during every wait. It raises ConnectionError if the peer is lost.
        memory: a shared buffer for the messages that fit in it. If it is not empty, the two ends
            must send alternately.
        spin_seconds: how long `receive` busy-waits before it sleeps.
    """

    def __init__(
        self,
        connection: socket.socket,
        check_peer: Callable[[], None],
        memory: Any,
        spin_seconds: float,
    ) -> None:
        self._socket, self._check_peer = connection, check_peer
        self._memory, self._spin_seconds = memoryview(memory).cast("B"), spin_seconds

    def send(self, message: bytes) -> None:
        """Send `message`. Raise OSError if the peer is lost."""
        fits_in_memory = len(message) <= len(self._memory)
        if fits_in_memory:
            self._memory[: len(message)] = message
        unsent_bytes = memoryview(
            _LENGTH_HEADER.pack(len(message)) + (b"" if fits_in_memory else message)
        )
        self._socket.settimeout(_POLL_SECONDS)
        while unsent_bytes:
            try:
                unsent_bytes = unsent_bytes[self._socket.send(unsent_bytes) :]
            except TimeoutError:
                self._check_peer()

    def receive(self, seconds: float) -> bytes | None:
        """Return the next message, or None after `seconds`. Raise OSError if the peer is lost."""
        started_at = time.perf_counter()
        header = self._read_available(_LENGTH_HEADER.size, 0)
        while not header:
            self._check_peer()
            elapsed_seconds = time.perf_counter() - started_at
            if elapsed_seconds >= seconds:
                return None
            timeout = (
                0
                if elapsed_seconds < self._spin_seconds
                else min(seconds - elapsed_seconds, _POLL_SECONDS)
            )
            header = self._read_available(_LENGTH_HEADER.size, timeout)
        (length,) = _LENGTH_HEADER.unpack(
            header + self._read_exactly(_LENGTH_HEADER.size - len(header))
        )
        if length <= len(self._memory):
            return bytes(self._memory[:length])
        return self._read_exactly(length)

    def disconnect(self) -> None:
        """End the connection, even if a forked child has inherited the socket."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def close(self) -> None:
        self.disconnect()

    def _read_available(self, max_size: int, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        try:
            received_bytes = self._socket.recv(max_size)
        except BlockingIOError, TimeoutError:
            return b""
        if not received_bytes:
            raise ConnectionError("The peer process closed the connection.")
        return received_bytes

    def _read_exactly(self, size: int) -> bytes:
        received_bytes = bytearray()
        while len(received_bytes) < size:
            if not (chunk := self._read_available(size - len(received_bytes), _POLL_SECONDS)):
                self._check_peer()
            received_bytes += chunk
        return bytes(received_bytes)
