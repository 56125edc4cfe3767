"""Spreads work over the cores, in processes that end with their parent."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")
_MAX_WORKERS = 8
# A syntax tree is many young objects, and collecting them at the usual rate takes a third of the time.
_OBJECTS_PER_COLLECTION = 200_000


def map_on_cores(work: Callable[[Task], Result], tasks: Sequence[Task], per_message: int = 16) -> Iterator[Result]:
    """Workers are forked: a spawned one would run the caller's script again."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(cores, _MAX_WORKERS, len(tasks) // (2 * per_message))
    if workers < 2 or multiprocessing.current_process().daemon:
        with _rare_collections():
            yield from map(work, tasks)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (os.getpid(),))
    try:
        yield from pool.map(work, tasks, chunksize=per_message)
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end the pool, and the workers keep each other's pipes open."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
