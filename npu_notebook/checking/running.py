"""Runs the program once in a process of its own, and gathers all that it recorded."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from npu_notebook.calllog.log import Call, CallLog
from npu_notebook.checking.program import Program
from npu_notebook.checking.result import Place
from npu_notebook.diagnostics.jobs.collecting import STEPS_VARIABLE, VARIABLE, Collector
from npu_notebook.diagnostics.jobs.lines import lines_run
from npu_notebook.diagnostics.memory.collecting import result_of
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.errors import BackendError
from npu_notebook.handover import Handover, clean_environment
from npu_notebook.launch.folders import HeldFolder
from npu_notebook.launch.mailbox import Receiver
from npu_notebook.launch.protection.plan import END, Outcome
from npu_notebook.launch.protection.trial import Protection, Trial, disk_is_full, needing_space
from npu_notebook.launch.tail import Tail, listen
from npu_notebook.settings import Settings

_OF_BOTH_RUNS, _OF_THE_FIRST = ("calls", "profile", "progress", "failures", "incidents", "memory"), ("lines",)
_POLL_SECONDS, _SECONDS_TO_STOP = 0.05, 10
_NO_BACKEND = "npu_notebook could not start in this process: "


@dataclass(frozen=True)
class Bounds:
    steps: int | None = None
    timeout: float | None = None
    nproc: int | None = None


@dataclass(frozen=True)
class Run:
    program: Program
    bounds: Bounds
    status: int | None
    """None where the time ran out."""
    output: str
    started: dict[str, Any]
    calls: list[Call]
    profiles: list[dict[str, Any]]
    progress: list[dict[str, Any]]
    failed_cells: list[dict[str, Any]]
    memory: MemoryResult
    lines: frozenset[Place]
    incidents: tuple[dict[str, Any], ...] = ()
    outcome: Outcome = field(default_factory=Outcome)

    def incidents_of(self, kind: str) -> list[dict[str, Any]]:
        return [incident for incident in self.incidents if incident["kind"] == kind]

    @property
    def killed(self) -> int:
        """How many processes made CUDA calls or took steps, and then died without the program asking for it."""
        expected = set(self.outcome.outlived) | {incident["pid"] for incident in self.incidents_of("signalled")}
        latest = {record["pid"]: record for record in self.progress}  # after an exec, one process has two
        return sum(not record["ended"] and pid not in expected for pid, record in latest.items())

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The profile's, of every process."""
        return [row for record in self.profiles for row in record["rows"]]

    @property
    def steps(self) -> int:
        return max((record["steps"] for record in self.progress), default=0)

    @property
    def stopped(self) -> bool:
        """Whether `--steps` ended it."""
        return any(record["stopped"] for record in self.progress)

    @property
    def cut_short(self) -> bool:
        return self.stopped or self.status != 0 or bool(self.failed_cells)

    @property
    def used_npu(self) -> bool:
        return bool(self.profiles or self.memory.usages)

    def place_of(self, row: dict[str, Any]) -> Place:
        return self.program.place(row["cell"], row["file"], row["line"])


def run_once(
    program: Program, settings: Settings, protection: Protection, bounds: Bounds, on_step: Callable[[int], None]
) -> Run:
    """A port runs with no transfer."""
    transfer = program.replaced is None
    with contextlib.ExitStack() as made, needing_space():
        scratch = made.enter_context(contextlib.closing(HeldFolder("check"))).path.resolve()
        collector, log = Collector(scratch, *_OF_BOTH_RUNS, *(_OF_THE_FIRST if transfer else ())), CallLog()
        environment = clean_environment()
        environment |= Handover(settings, transfer, (str(scratch / "calls"),), sys.prefix, True).variables(environment)
        environment |= {VARIABLE: str(scratch), STEPS_VARIABLE: str(bounds.steps or ""), "PWD": str(program.folder)}
        environment |= {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "MPLBACKEND": "agg"}
        command = [sys.executable, *program.arguments(scratch, bounds.nproc)]
        pipe, output = os.pipe()
        made.callback(os.close, pipe)
        made.callback(os.close, output)
        tail = Tail(pipe, program.redacted)

        def on_poll() -> None:
            on_step(max((record["steps"] for record in collector.read("progress")), default=0))

        with Trial(
            protection, command, program.folder, ours=[scratch], replaced=program.replaced, own_session=True
        ) as trial:
            keeper = trial.start(environment, stdout=output, stderr=output)
            status = _wait(keeper, tail, bounds.timeout, on_poll)
            tail.read(last=True)
            outcome, text = trial.outcome(), trial.with_real_paths(tail.text)
        if outcome.disk_full and protection.mechanism != "in place":
            raise disk_is_full()
        (receiver := Receiver(str(scratch / "calls"), log))()
        _check_backend(receiver.started, text)
        profiles, progress, failures = map(collector.read, ("profile", "progress", "failures"))
        lines = frozenset(program.place(*line) for line in lines_run(collector))
        memory = result_of(collector.read("memory"), log.rows())
        recorded = (profiles, progress, failures, memory, lines, tuple(collector.read("incidents")))
    return Run(program, bounds, status, text, receiver.started, log.rows(), *recorded, outcome)


def _wait(
    keeper: "subprocess.Popen[bytes]", tail: Tail, timeout: float | None, on_poll: Callable[[], None]
) -> int | None:
    def ends_within(seconds: float | None) -> bool:
        start = time.monotonic()
        while keeper.poll() is None and (seconds is None or time.monotonic() - start < seconds):
            listen([tail], _POLL_SECONDS)
            on_poll()
        return keeper.returncode is not None

    if ends_within(timeout):
        return keeper.returncode
    keeper.send_signal(signal.SIGINT)  # which makes the program print where it was, and write its records
    if not ends_within(_SECONDS_TO_STOP):
        keeper.send_signal(END)
        ends_within(None)
    return None


def _check_backend(started: dict[str, Any], output: str) -> None:
    """A machine that cannot run the check says nothing about the program."""
    if not started and _NO_BACKEND in output:
        raise BackendError(output.partition(_NO_BACKEND)[2].strip())
    if started.get("backend") == "cpu":
        reason = " ".join(started["notes"])
        raise BackendError(f"The cpu backend has no NPU to check against. Use the emulator or a chip. {reason}".strip())
