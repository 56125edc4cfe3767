"""Runs a compiled cell on several ranks, and gathers what each printed and returned."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.errors import BackendError, InputError
from npu_notebook.folders import HeldFolder, clear_abandoned
from npu_notebook.handover import inherited
from npu_notebook.launch.cell import Cell, write_job
from npu_notebook.launch.interrupts import held_interrupts
from npu_notebook.launch.job import Ending, JobFolder
from npu_notebook.launch.pickling import receive_value
from npu_notebook.launch.tail import Tail, listen
from npu_notebook.processes import end_group
from npu_notebook.state import state

_AGENT = "npu_notebook.launch.agent"
_POLL_SECONDS = 0.05
_SECONDS_TO_FAIL = 0.5
"""After one rank has failed, how long the others have to finish or to fail for themselves."""
_SECONDS_TO_EXIT = 10


@dataclass(frozen=True)
class Rank:
    rank: int
    status: str
    """`running`, `finished`, `failed` (it raised), `died` (its process ended) or `stopped` (by us)."""
    output: str = ""
    value: Any = None
    error: str = ""
    traceback: str = ""


Progress = Callable[[list[Rank], list[tuple[int, str]]], None]
"""Given the ranks so far, and the lines that are new, each with its rank. In the last call, none is running."""


@dataclass(frozen=True)
class Outcome:
    ranks: list[Rank]
    culprit: Rank | None = None
    """The rank whose failure came first."""
    cut_short: str = ""
    """`timeout` or `interrupt`."""


def run_on_ranks(cell: Cell, namespace: dict[str, Any], count: int, timeout: float | None, show: Progress) -> Outcome:
    """No process that it started outlives the call, however the call ends."""
    _check(count, timeout)
    clear_abandoned()
    with contextlib.closing(HeldFolder("ranks")) as held, contextlib.ExitStack() as pipes:
        folder = JobFolder(held.path)
        write_job(folder.job, cell, namespace)
        watch = _Watch(folder, [Tail(_named_pipe(folder.output(rank), pipes)) for rank in range(count)], show)
        with held_interrupts() as interrupts:
            with _launcher(folder, count) as launcher:
                cut_short = watch.until_the_end(launcher, timeout, interrupts)
                watch.note_endings()  # now, or the ranks that we stop would seem to have died
            watch.pass_on_output(last=True)
        if interrupts:
            cut_short = "interrupt"
        if not cut_short and not watch.failures() and len(watch.endings) < count:
            said = folder.launcher_output.read_text(errors="replace").strip()[-4000:]
            raise BackendError(f"The launcher ended with status {launcher.returncode} before the ranks.\n{said}")
    ranks = [_with_value(rank, watch.endings.get(rank.rank), namespace) for rank in watch.ranks("stopped")]
    return Outcome(ranks, ranks[failed[0]] if (failed := watch.failures()) else None, cut_short)


def _check(count: int, timeout: float | None) -> None:
    if not 1 <= count <= MAX_DEVICES:
        raise InputError(f"{count} is not a valid number of ranks. Give a whole number from 1 to {MAX_DEVICES}.")
    if timeout is not None and not timeout > 0:
        raise InputError(f"{timeout:g} is not a valid timeout. Give a number of seconds above 0.")
    backend = state.backend
    if backend is None or backend.name == "cpu":
        return
    if count > (devices := backend.module.device_count()):
        magic = "%npu_transfer on" if state.translating else "%npu_emulate"
        fix = f"Run `{magic} --devices {count}` first" if backend.name == "emulator" else "Make more of them visible"
        raise InputError(
            f"{count} ranks need {count} devices, and there are only {devices}. {fix}, or use fewer ranks."
        )


def _named_pipe(path: Path, pipes: contextlib.ExitStack) -> int:
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR)
    pipes.callback(os.close, pipe)
    return pipe


def _has_lost_a_rank(launcher: subprocess.Popen[bytes], count: int) -> bool:
    """Whether a rank's process has gone. The launcher then gives its exit status and ends, however late."""
    import psutil

    try:
        return sum(child.status() != psutil.STATUS_ZOMBIE for child in psutil.Process(launcher.pid).children()) < count
    except psutil.NoSuchProcess:
        return True


class _Watch:
    def __init__(self, folder: JobFolder, tails: list[Tail], show: Progress) -> None:
        self.endings: dict[int, Ending] = {}
        self._folder = folder
        self._tails = tails
        self._show = show

    def until_the_end(self, launcher: subprocess.Popen[bytes], timeout: float | None, interrupts: list[int]) -> str:
        start, decided = time.monotonic(), None
        while launcher.poll() is None and not interrupts:
            self.note_endings()
            self.pass_on_output()
            now, patience = time.monotonic(), self._patience()
            if patience is not None:
                decided = decided or now
                if now - decided > patience and not (self.failures() and _has_lost_a_rank(launcher, len(self._tails))):
                    break
            elif timeout is not None and now - start > timeout:
                return "timeout"
            listen(self._tails, _POLL_SECONDS)
        return ""

    def _patience(self) -> float | None:
        """How long the ranks may go on, now that the outcome is known. None while it is not."""
        failed, all_ended = self.failures(), len(self.endings) == len(self._tails)
        if not failed:
            return _SECONDS_TO_EXIT if all_ended else None
        if all_ended:
            return 0
        # A rank that has only lost a peer is not the cause. A dying process closes its sockets before it is gone.
        return _SECONDS_TO_EXIT if self.endings[failed[0]].lost_peer else _SECONDS_TO_FAIL

    def note_endings(self) -> None:
        for rank in range(len(self._tails)):
            if rank not in self.endings and (ending := self._folder.ending(rank)):
                self.endings[rank] = ending

    def pass_on_output(self, last: bool = False) -> None:
        lines = [(rank, line) for rank, tail in enumerate(self._tails) for line in tail.read(last)]
        self._show(self.ranks("stopped" if last else "running"), lines)

    def failures(self) -> list[int]:
        """The ranks that went wrong, the likeliest cause first. A death is noticed late, but has no other cause."""
        wrong = {rank: ending for rank, ending in self.endings.items() if ending.status != "finished"}
        return sorted(wrong, key=lambda rank: (wrong[rank].lost_peer, wrong[rank].status != "died", wrong[rank].time))

    def ranks(self, otherwise: str) -> list[Rank]:
        return [
            Rank(rank, ending.status, tail.text, None, ending.error, ending.traceback)
            if (ending := self.endings.get(rank))
            else Rank(rank, otherwise, tail.text)
            for rank, tail in enumerate(self._tails)
        ]


def _with_value(rank: Rank, ending: Ending | None, namespace: dict[str, Any]) -> Rank:
    if ending is None or not ending.value:
        return rank
    try:
        return replace(rank, value=receive_value(ending.value, namespace))
    except Exception as error:  # unpickling runs the user's code
        return replace(rank, error=f"The value could not be read in the notebook ({type(error).__name__}: {error}).")


@contextlib.contextmanager
def _launcher(folder: JobFolder, count: int) -> Iterator[subprocess.Popen[bytes]]:
    environment = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONUNBUFFERED": "1"}  # the first is torchrun's default
    if handover := inherited():
        environment |= replace(handover, required=True).variables(environment)
    # With the notebook's own path, the ranks import whatever the notebook can.
    path = list(map(str, sys.path))
    start = f"import sys, runpy; sys.path[:] = {path!r}; runpy.run_module({_AGENT!r}, run_name='__main__')"
    with (
        folder.launcher_output.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-c", start, str(folder.path), str(count)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as launcher,
    ):
        try:
            yield launcher
        finally:
            end_group(launcher, seconds_to_collect=_SECONDS_TO_EXIT)
