"""Keeps what user code prints out of machine-readable output."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TextIO

MACHINE_FORMAT_FLAGS = frozenset({"--json", "--csv", "--markdown"})
_STDOUT_FD, _STDERR_FD = 1, 2
_result_stream = ContextVar[TextIO]("result_stream")


@contextmanager
def reserve_stdout(*, owns_process: bool) -> Iterator[None]:
    """Send all output to stderr, except what is printed within `use_result_stream`.

    With `owns_process`, file descriptor 1 is redirected too, which covers C code and child
    processes. It is never restored, because they may still print while the process exits.
    """
    with ExitStack() as stack:
        stream = sys.stdout
        if owns_process:
            stream.flush()
            descriptor = os.dup(_STDOUT_FD)
            stream = stack.enter_context(
                os.fdopen(descriptor, "w", encoding=stream.encoding, errors=stream.errors)
            )
            os.dup2(_STDERR_FD, _STDOUT_FD)
        stack.enter_context(_result_stream.set(stream))
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


@contextmanager
def use_result_stream() -> Iterator[None]:
    """Make `sys.stdout` the command's real standard output, to print its result."""
    with redirect_stdout(_result_stream.get(sys.stdout)):
        yield
