"""Keeps Ctrl-C from breaking into work that must not be left half done."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def held_interrupts() -> Iterator[list[int]]:
    """Inside the block, an interrupt raises nothing. It is added to the list, and the caller must act on it."""
    interrupts: list[int] = []
    with contextlib.ExitStack() as undo:
        # Only the main thread is interrupted, and a signal that is ignored must stay so.
        if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(signal.SIGINT)):
            previous = signal.signal(signal.SIGINT, lambda number, frame: interrupts.append(number))
            undo.callback(signal.signal, signal.SIGINT, previous)
        yield interrupts
