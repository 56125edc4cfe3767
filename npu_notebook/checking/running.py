"""Runs the program once in a process of its own, and gathers all that it recorded."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from npu_notebook.calllog.log import Call, CallLog
from npu_notebook.checking.program import Program
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Profile, Row
from npu_notebook.errors import BackendError
from npu_notebook.handover import STEPS_VARIABLE, Handover, clean_environment
from npu_notebook.launch.protection.plan import END, Outcome
from npu_notebook.launch.protection.trial import Protection, Trial, disk_is_full, needing_space
from npu_notebook.launch.tail import Tail, listen
from npu_notebook.places import Place, Placed, Site
from npu_notebook.records.calls import Receiver
from npu_notebook.records.channel import Inbox
from npu_notebook.records.kinds import FailedCell, Incident, NotUploaded, ProcessState, Started
from npu_notebook.settings import Settings

_RECORDS = (Started, Call, Profile, MemoryResult, ProcessState, FailedCell, Incident, NotUploaded)
_POLL_SECONDS, _SECONDS_TO_STOP = 0.05, 10
_NO_SPACE = re.compile(r"(?m)^(?!.*(?:</torch_|shm)).*No space left on device")  # shared memory is another disk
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
    status: int | None = 0
    """None where the time ran out."""
    output: str = ""
    started: Sequence[Started] = ()
    calls: Sequence[Call] = ()
    profiles: Sequence[Profile] = ()
    memory: MemoryResult = field(default_factory=MemoryResult)
    processes: Sequence[ProcessState] = ()
    failed_cells: Sequence[FailedCell] = ()
    incidents: Sequence[Incident] = ()
    uploads: Sequence[NotUploaded] = ()
    lines: frozenset[Place] = frozenset()
    outcome: Outcome = field(default_factory=Outcome)
    is_whole: bool = True
    """Whether every record arrived."""

    def incidents_of(self, kind: str) -> list[Incident]:
        return [incident for incident in self.incidents if incident.kind == kind]

    @property
    def killed(self) -> int:
        """How many processes made CUDA calls or took steps, and then died without the program asking for it."""
        expected = {*self.outcome.outlived, *(incident.pid for incident in self.incidents_of("signalled"))}
        latest = {process.pid: process for process in self.processes}  # after an exec, one process has two
        return sum(not process.ended and pid not in expected for pid, process in latest.items())

    @property
    def rows(self) -> list[Row]:
        """The profile's, of every process."""
        return [row for profile in self.profiles for row in profile.recorded]

    @property
    def steps(self) -> int:
        return max((process.steps for process in self.processes), default=0)

    @property
    def stopped(self) -> bool:
        """Whether `--steps` ended it."""
        return any(process.stopped for process in self.processes)

    @property
    def cut_short(self) -> bool:
        return self.stopped or self.status != 0 or bool(self.failed_cells)

    @property
    def used_npu(self) -> bool:
        return bool(self.profiles or self.memory.usages)

    def place_of(self, row: Placed | Site) -> Place:
        return self.program.place(row.place)


def run_once(
    program: Program, settings: Settings, protection: Protection, bounds: Bounds, on_step: Callable[[int], None]
) -> Run:
    """A port runs with no transfer."""
    transfer = program.replaced is None
    with contextlib.ExitStack() as made, needing_space():
        inbox = made.enter_context(contextlib.closing(Inbox(*_RECORDS, *([Place] if transfer else []))))
        environment = clean_environment()
        environment |= Handover(settings, transfer, sys.prefix, required=True).variables(environment)
        environment |= {**inbox.variables({}), STEPS_VARIABLE: str(bounds.steps or ""), "PWD": str(program.folder)}
        environment |= {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "MPLBACKEND": "agg"}
        command = [sys.executable, *program.arguments(inbox.path, bounds.nproc)]
        pipe, output = os.pipe()
        made.callback(os.close, pipe)
        made.callback(os.close, output)
        tail = Tail(pipe, program.redacted)

        def on_poll() -> None:
            on_step(max((process.steps for process in inbox.read(ProcessState)), default=0))

        with Trial(
            protection, command, program.folder, ours=[inbox.path], replaced=program.replaced, own_session=True
        ) as trial:
            keeper = trial.start(environment, stdout=output, stderr=output)
            status = _wait(keeper, tail, bounds.timeout, on_poll)
            tail.read(last=True)
            outcome, text = trial.outcome(), trial.with_real_paths(tail.text)
        if (
            outcome.disk_full or (status != 0 and _NO_SPACE.search(text[-2000:]))
        ) and protection.mechanism != "in place":
            raise disk_is_full()
        _check_backend(inbox.read(Started), text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the result tells of lost records
            Receiver(inbox, log := CallLog())()
        memory = MemoryResult.merged(inbox.read(MemoryResult))
        memory.note_guesses(log.rows())
        return Run(
            program,
            bounds,
            status,
            output=text,
            started=inbox.read(Started),
            calls=log.rows(),
            profiles=inbox.read(Profile),
            memory=memory,
            processes=inbox.read(ProcessState),
            failed_cells=inbox.read(FailedCell),
            incidents=inbox.read(Incident),
            uploads=inbox.read(NotUploaded),
            lines=frozenset(map(program.place, inbox.read(Place))),
            outcome=outcome,
            is_whole=inbox.is_whole,
        )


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


def _check_backend(started: list[Started], output: str) -> None:
    """A machine that cannot run the check says nothing about the program."""
    if not started and _NO_BACKEND in output:
        raise BackendError(output.partition(_NO_BACKEND)[2].strip())
    if started and started[0].backend == "cpu":
        reason = " ".join(started[0].notes)
        raise BackendError(f"The cpu backend has no NPU to check against. Use the emulator or a chip. {reason}".strip())
