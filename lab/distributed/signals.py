"""The one handler of SIGINT, SIGTERM and SIGHUP, and what child processes inherit of it."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

STOP_SIGNALS = [sig for sig in signal.Signals if sig.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_REPEAT_SECONDS = 2.0
"""An earlier repeat is a duplicate: `timeout`, for one, signals a process and then its group."""
_IS_POSIX = os.name == "posix"


@dataclass
class _StopHandler:
    is_deferring: bool
    received: dict[int, float] = field(default_factory=dict)
    """The time at which each deferred signal first arrived."""

    def __call__(self, signum: int, _frame: object) -> None:
        now = time.monotonic()
        if not self.is_deferring or now - self.received.setdefault(signum, now) > _REPEAT_SECONDS:
            self.received.clear()
            raise KeyboardInterrupt if signum == signal.SIGINT else SystemExit(128 + signum)


@contextmanager
def handle_stop_signals(*, defer: bool) -> Iterator[dict[int, float]]:
    """Turn stop signals into KeyboardInterrupt (SIGINT) or SystemExit, so that cleanup runs.

    With `defer`, a signal is only recorded in the yielded dict, with its arrival time, and raises
    when it is repeated after two seconds. An ignored signal, as under nohup, stays ignored. Only
    the main thread receives signals, so this does nothing in another.
    """
    handler = _StopHandler(defer)
    previous_handlers = {
        signum: signal.signal(signum, handler)
        for signum in STOP_SIGNALS
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(signum) not in (signal.SIG_IGN, None)
    }
    try:
        yield handler.received
    finally:
        for signum, previous_handler in previous_handlers.items():
            signal.signal(signum, previous_handler)


@contextmanager
def defer_stop_signals() -> Iterator[dict[int, float]]:
    """Record stop signals in the yielded dict, and raise them again on exit."""
    received_signals: dict[int, float] = {}
    try:
        with handle_stop_signals(defer=True) as received_signals:
            yield received_signals
    finally:
        for signum in received_signals:
            signal.raise_signal(signum)


@contextmanager
def block_stop_signals() -> Iterator[None]:
    """Start a process within this, and Ctrl-C cannot interrupt it while it imports modules.

    It inherits the signal mask, until it calls `initialise_child_signals`.
    """
    with defer_stop_signals():
        _mask_stop_signals(blocked=True)
        try:
            yield
        finally:
            _mask_stop_signals(blocked=False)


def initialise_child_signals() -> None:
    """Ignore Ctrl-C, which the parent handles, and let SIGTERM and SIGHUP end this process."""
    for signum in STOP_SIGNALS:
        if signum == signal.SIGINT:
            signal.signal(signum, signal.SIG_IGN)
        elif isinstance(signal.getsignal(signum), _StopHandler):
            signal.signal(signum, signal.SIG_DFL)
    _mask_stop_signals(blocked=False)


def _mask_stop_signals(*, blocked: bool) -> None:
    if _IS_POSIX:
        signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, STOP_SIGNALS)


def _call_if_handling_signals(function: Callable[..., None], **keywords: bool) -> None:
    if any(isinstance(signal.getsignal(signum), _StopHandler) for signum in STOP_SIGNALS):
        function(**keywords)


# A child that an environment forks would inherit the handler, and so survive `terminate()`. The
# signals are blocked across the fork, because `terminate()` may follow it immediately.
if _IS_POSIX:
    os.register_at_fork(
        before=partial(_call_if_handling_signals, _mask_stop_signals, blocked=True),
        after_in_parent=partial(_call_if_handling_signals, _mask_stop_signals, blocked=False),
        after_in_child=partial(_call_if_handling_signals, initialise_child_signals),
    )
