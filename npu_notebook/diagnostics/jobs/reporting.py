"""In a child process: keeps the records that its ancestors asked for, and writes them however the process ends."""

import atexit
import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

from npu_notebook.calllog.log import call_log
from npu_notebook.diagnostics.compare.result import Comparison
from npu_notebook.diagnostics.jobs.optimizer_steps import Steps
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Profile
from npu_notebook.handover import STEPS_VARIABLE
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import ProcessState

_SECONDS_BETWEEN_DRAFTS = 2
_WATCHES = {
    MemoryResult: "npu_notebook.diagnostics.memory.recorder",
    Profile: "npu_notebook.diagnostics.profile.recorder",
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
        import torch
        from torch.optim.optimizer import register_optimizer_step_post_hook

        from npu_notebook.backends.untraced import hide_from_dynamo

        self._rank_now, self._is_compiling = rank, torch.compiler.is_compiling
        self._watches: dict[type, Watch] = {
            kind: importlib.import_module(module).WholeProcess()
            for kind, module in _WATCHES.items()
            if outbox().wants(kind)
        }
        self._limit = int(os.environ.get(STEPS_VARIABLE) or 0)
        self._start()
        hide_from_dynamo(Reporter._after_step.__code__)
        register_optimizer_step_post_hook(self._after_step)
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
        self._steps, self._called, self._ended = Steps(self._limit, self._backward_calls), False, False
        if self._on_first_call not in call_log().watchers:
            call_log().watchers.append(self._on_first_call)

    def _on_first_call(self, call: Any, frame: Any) -> None:
        """The index that `spawn` gave can be read only while the user's function runs."""
        with contextlib.suppress(ValueError):  # another thread was first
            call_log().watchers.remove(self._on_first_call)
        self._known_rank, self._called = self._rank_now(), True
        self._send_state(None)

    def _backward_calls(self) -> int:
        profile = self._watches[Profile].result(False, None, None) if Profile in self._watches else None
        return sum(row.count for row in profile.recorded if row.backward) if profile else 0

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

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if self._is_compiling() or self._ended:
            return
        if self._steps.stopped:  # the program caught the first request
            self._finish_and_exit(0)
        self._steps.count(optimizer)
        if self._steps.stopped or time.monotonic() - self._written_at > _SECONDS_BETWEEN_DRAFTS:
            self._write(None)
            self._written_at = time.monotonic()
        if self._steps.stopped:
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
        outbox().replace(
            ProcessState(os.getpid(), self._ended, raised, steps.on_npu, steps.on_cpu, steps.cpu_site, steps.stopped)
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
