"""In a child process: keeps the records that its ancestors asked for, and writes them however the process ends."""

import atexit
import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NoReturn, Protocol

from npu_notebook.calllog.log import call_log
from npu_notebook.diagnostics.compare.result import Comparison
from npu_notebook.diagnostics.jobs import loops
from npu_notebook.diagnostics.jobs.steps import Steps
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Clock, Profile, Tally
from npu_notebook.diagnostics.results.numbers import ProcessNumbers
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import Kernel, ProcessState
from npu_notebook.records.orders import orders

_SECONDS_BETWEEN_DRAFTS = 2
_SPARE_STEPS = 10
"""A loop that cannot be ended gets this many steps beyond the limit. Then its process exits."""
_TRAININGS = 3
"""After this many have been ended, so are the loops that start them, such as one over seeds."""
_WATCHES = {
    MemoryResult: "npu_notebook.diagnostics.memory.recorder",
    Profile: "npu_notebook.diagnostics.profile.recorder",
    Tally: "npu_notebook.diagnostics.profile.tally",
    ProcessNumbers: "npu_notebook.diagnostics.results.recorder",
    Kernel: "npu_notebook.diagnostics.kernels.judging",
    Comparison: "npu_notebook.diagnostics.compare.checker",
}
"""The module that has the `WholeProcess` for each result. Only those that are asked for are imported."""


class Watch(Protocol):
    """It records from when it is made."""

    def result(self, ended: bool, error: BaseException | None, rank: int | None) -> Any:
        """None if there is nothing to send. Once `ended`, it is not asked again."""

    def after_fork(self) -> None:
        """Forget what belongs to the parent."""


class Reporter:
    """It writes after optimizer steps too, so that a process that is killed leaves what it had seen."""

    current: "Reporter | None" = None
    _ended: bool

    def __init__(self, rank: Callable[[], int | None]) -> None:
        from npu_notebook.diagnostics.jobs import training

        self._rank_now, self._limit = rank, given.steps if (given := orders()) else 0
        self._watches: dict[type, Watch] = {
            kind: importlib.import_module(module).WholeProcess()
            for kind, module in _WATCHES.items()
            if outbox().wants(kind)
        }
        self._start()
        training.after_step(self._after_step)
        if outbox().wants(ProcessState):
            training.after_backward(self._after_backward)
            training.on_new_optimizer(lambda optimizer: self._steps.note_optimizer(optimizer))
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._after_fork)
        # A child of multiprocessing leaves this way, and runs no atexit functions.
        self._exit, os._exit = os._exit, self._finish_and_exit
        Reporter.current = self

    def finish(self, error: BaseException | None) -> None:
        if not self._ended:
            self._ended = True
            self._write(error)

    def _start(self) -> None:
        self._written_at, self._known_rank = 0.0, self._rank_now()
        self._steps, self._called, self._ended = Steps(self._limit), False, False
        self._stops, self._forced = 0, False
        if self._on_first_call not in call_log().watchers:
            call_log().watchers.append(self._on_first_call)

    def _on_first_call(self, call: Any, frame: Any) -> None:
        """The index that `spawn` gave can be read only while the user's function runs."""
        with contextlib.suppress(ValueError):  # another thread was first
            call_log().watchers.remove(self._on_first_call)
        self._known_rank, self._called = self._rank_now(), True
        self._send_state(None)

    def _after_fork(self) -> None:
        self._start()
        for watch in self._watches.values():
            watch.after_fork()

    def _at_exit(self) -> None:
        self.finish(sys.exc_info()[1] or getattr(sys, "last_value", None))

    def _finish_and_exit(self, status: int) -> NoReturn:
        try:
            self.finish(SystemExit(status) if status else None)
        finally:
            self._exit(status)

    def _after_step(self, optimizer: Any) -> None:
        self._took_a_step(self._steps.of_optimizer(optimizer))

    def _after_backward(self, losses: Any) -> None:
        loops.Progress.is_training = True
        self._took_a_step(self._steps.of_backward())

    def _took_a_step(self, past_the_limit: int | None) -> None:
        if self._ended:
            return
        if self._forced:  # the program caught the SystemExit
            self._finish_and_exit(0)
        is_first, Clock.steps = Clock.steps < min(self._steps.on_npu, 1), self._steps.on_npu
        if past_the_limit is not None:
            is_new = not loops.is_leaving()
            loops.end_training(every_loop=is_new and (past_the_limit > 0 or self._stops >= _TRAININGS))
            self._stops += is_new
            self._forced = past_the_limit >= _SPARE_STEPS
        if is_first or past_the_limit == 0 or time.monotonic() - self._written_at > _SECONDS_BETWEEN_DRAFTS:
            self._write(None)
            self._written_at = time.monotonic()
        if self._forced:
            raise SystemExit(0)

    def _write(self, error: BaseException | None) -> None:
        if (rank := self._rank_now()) is not None:  # at exit the process group has gone
            self._known_rank = rank
        for watch in self._watches.values():
            if (result := watch.result(self._ended, error, self._known_rank)) is not None:
                outbox().replace(result)
        if self._called or self._steps.on_npu or self._steps.on_cpu or isinstance(error, Exception):
            self._send_state(error)

    def _send_state(self, error: BaseException | None) -> None:
        steps, raised = self._steps, isinstance(error, Exception)
        state = ProcessState(os.getpid(), self._ended, raised, steps.on_npu, steps.on_cpu, steps.cpu_site)
        outbox().replace(
            replace(
                state,
                stopped=self._stops > 0,
                forced=self._forced,
                cut=loops.Progress.has_cut,
                unused_optimizers=steps.unused,
            )
        )


def start(rank: Callable[[], int | None]) -> None:
    """Call it once the backend is on."""
    if any(map(outbox().wants, (*_WATCHES, ProcessState))):
        Reporter(rank)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Around all the work of a process whose parent does not wait for it to exit."""
    try:
        yield
    finally:
        if Reporter.current is not None:
            Reporter.current.finish(sys.exc_info()[1])
