"""The one process launcher, for shards, periodic evaluations, sweeps and reports.

It polls a worker's status with psutil. `concurrent.futures` and pebble wait for end-of-file on a
pipe, which never comes from a stopped worker, or from a dead one whose environment forked a child.
"""

import ctypes
import multiprocessing
import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, Final

import psutil

from lab import plugins
from lab.distributed.channel import Channel
from lab.distributed.signals import block_stop_signals, initialise_child_signals

Target = Callable[[Channel, Sequence[plugins.Plugin]], None]
"""A worker's main function. It receives its channel and the parent's plugins, not yet imported."""

_CHECK_INTERVAL_SECONDS: Final = 0.5
_MAX_STOPPED_CHECKS: Final = 10
"""Checks are counted, and not seconds, so that suspending the parent too (Ctrl-Z) is harmless."""


class WorkerProcess(Channel):
    """A new process that runs `target`, and the parent's end of the channel to it.

    `buffer_size` is the size in bytes of the channel's shared memory, which has no name and so
    cannot leak. The process is not a daemon, because an environment may start child processes.
    """

    def __init__(self, target: Target, buffer_size: int = 0, spin_seconds: float = 0) -> None:
        context = multiprocessing.get_context("spawn")
        connection, worker_connection = socket.socketpair()
        memory = context.RawArray(ctypes.c_ubyte, buffer_size) if buffer_size else b""
        super().__init__(connection, self._check_worker, memory, spin_seconds)
        self.is_closed = self._has_exited = False
        self._last_check_time, self._stopped_checks = time.monotonic(), 0
        self._descendants: set[psutil.Process] = set()
        arguments = (
            target,
            worker_connection,
            memory,
            spin_seconds,
            plugins.get_active_plugins(),
            os.getpid(),
        )
        self._process = context.Process(target=_run_worker, args=arguments, daemon=False)
        try:
            with closing(worker_connection), block_stop_signals():
                self._process.start()
        except BaseException:
            self.close()
            raise

    def wait_for_exit(self, deadline: float) -> None:
        """Wait until the process exits, is found stopped, or `time.monotonic()` is `deadline`."""
        with suppress(ConnectionError):
            while self._process.is_alive() and time.monotonic() < deadline:
                self._check_worker()
                self._process.join(0.02)

    def describe_failure(self) -> str:
        """Return why the connection to this worker was lost."""
        if self._stopped_checks >= _MAX_STOPPED_CHECKS:
            return "Its process was suspended and did not resume."
        self.wait_for_exit(time.monotonic() + 5)
        return f"Its process exited with code {self._process.exitcode}."

    def close(self) -> None:
        """Kill the process, and any that it started."""
        if self._process.is_alive():
            self._record_descendants()
            self._process.kill()
            self._process.join()
        for descendant in self._descendants:
            with suppress(psutil.Error):
                descendant.kill()
        self.disconnect()
        self.is_closed = True

    def _check_worker(self) -> None:
        if time.monotonic() - self._last_check_time < _CHECK_INTERVAL_SECONDS:
            return
        self._last_check_time = time.monotonic()
        # A dead worker's last message may have arrived since the channel last read.
        if self._has_exited:
            raise ConnectionError("The worker process has exited.")
        self._has_exited = not self._process.is_alive()
        if self._has_exited:
            return
        self._record_descendants()
        with suppress(psutil.Error):
            is_stopped = psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
            self._stopped_checks = self._stopped_checks + 1 if is_stopped else 0
        if self._stopped_checks >= _MAX_STOPPED_CHECKS:
            raise ConnectionError("The worker process is stopped.")

    def _record_descendants(self) -> None:
        """Record the worker's descendants, which cannot be listed after it has exited."""
        with suppress(psutil.Error):
            descendants = psutil.Process(self._process.pid).children(recursive=True)
            self._descendants = {
                *descendants,
                *filter(psutil.Process.is_running, self._descendants),
            }


def _run_worker(
    target: Target,
    connection: socket.socket,
    memory: Any,
    spin_seconds: float,
    active_plugins: Sequence[plugins.Plugin],
    parent_pid: int,
) -> None:
    initialise_child_signals()
    # A plugin may call `set_start_method`, which fails once `spawn` has set it.
    multiprocessing.set_start_method(None, force=True)

    def check_parent() -> None:
        if os.name == "posix" and os.getppid() != parent_pid:
            raise ConnectionError("The parent process has exited.")

    channel = Channel(connection, check_parent, memory, spin_seconds)
    try:
        target(channel, active_plugins)
    finally:
        channel.disconnect()
