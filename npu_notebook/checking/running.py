"""Runs the program in processes of its own, several times side by side, and gathers what each run recorded."""

import contextlib
import os
import re
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from npu_notebook.calllog.log import Call, CallLog
from npu_notebook.checking.host import cores, is_short_of_memory
from npu_notebook.checking.program import Program
from npu_notebook.checking.run import Bounds, Coverage, Run
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Tally
from npu_notebook.diagnostics.results.numbers import ProcessNumbers
from npu_notebook.errors import BackendError
from npu_notebook.handover import Handover, clean_environment
from npu_notebook.launch import shell_watch
from npu_notebook.launch.protection.plan import END
from npu_notebook.launch.protection.trial import Protection, Trial, disk_is_full, needing_space
from npu_notebook.launch.reach import Lookout
from npu_notebook.launch.tail import Tail, listen
from npu_notebook.places import Place
from npu_notebook.records.calls import Receiver
from npu_notebook.records.channel import Inbox
from npu_notebook.records.kinds import (
    FailedCell,
    Incident,
    Kernel,
    Loaded,
    NotUploaded,
    ProcessState,
    Ran,
    Started,
    TwoRanks,
)
from npu_notebook.records.orders import Orders
from npu_notebook.settings import Settings

_RECORDS = (Started, Call, Tally, ProcessState, FailedCell, Incident, NotUploaded)
_OF_THE_ORIGINAL = (MemoryResult, Loaded, Ran, Kernel, TwoRanks)
_POLL_SECONDS, _SECONDS_TO_STOP = 0.05, 10
_NO_SPACE = re.compile(r"(?m)^(?!.*(?:</torch_|shm)).*No space left on device")  # shared memory is another disk
_CROWDED = re.compile(
    r"(?im)address already in use|EADDRINUSE|host has only|cannot allocate memory|SIGKILL|Killed|File exists: ./\w+.$"
)
_NO_BACKEND = "npu_notebook could not start in this process: "
_VARIABLES = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "MPLBACKEND": "agg"}


@dataclass(frozen=True)
class Job:
    name: str
    program: Program
    settings: Settings
    protection: Protection
    bounds: Bounds
    lines: Iterable[Place] = ()
    """Those that must say when they run."""
    variables: Mapping[str, str] = field(default_factory=dict)


def run_all(
    jobs: Sequence[Job], side_by_side: bool, goes_on: Callable[[Run], bool], on_step: Callable[[int], None]
) -> dict[str, Run]:
    """By name. The others are only run, or finished, if `goes_on` holds for the first job's run."""
    runs: dict[str, Run] = {}
    if side_by_side:
        runs = _together(jobs, goes_on, on_step)
    for job in jobs:
        if job.name not in runs and (job is jobs[0] or goes_on(runs[jobs[0].name])):
            runs |= _together([job], goes_on, on_step)
    return runs


def _together(jobs: Sequence[Job], goes_on: Callable[[Run], bool], on_step: Callable[[int], None]) -> dict[str, Run]:
    """A run that the others may have harmed is left out, so that it is made again alone."""
    runs: dict[str, Run] = {}
    with contextlib.ExitStack() as made, needing_space():
        running = [made.enter_context(_Running(job, len(jobs))) for job in jobs]
        while running:
            listen([each.tail for each in running], _POLL_SECONDS)
            on_step(running[0].steps)
            if len(running) > 1 and is_short_of_memory():
                running.pop().close()
            for ended in [each for each in running if each.has_ended()]:
                running.remove(ended)
                run = ended.result()
                was_crowded = run.status == -signal.SIGKILL or (run.failed and _CROWDED.search(run.output))
                if len(jobs) == 1 or not was_crowded:
                    runs[ended.job.name] = run
                    if ended.job is jobs[0] and not goes_on(run):
                        return runs
    return runs


class _Running(contextlib.ExitStack):
    def __init__(self, job: Job, sharing: int) -> None:
        super().__init__()
        self.job, self._lookout, self._interrupted = job, Lookout(), False
        program, is_original = job.program, job.name == "original"
        with contextlib.ExitStack() as made:
            self._inbox = inbox = Inbox(
                *_RECORDS,
                *(_OF_THE_ORIGINAL if is_original else ()),
                *([] if job.settings.shapes_only else [ProcessNumbers]),
            )
            made.callback(inbox.close)
            defaults = {"PYTHONHASHSEED": "0"} | (
                {"OMP_NUM_THREADS": str(max(cores() // sharing, 1))} if sharing > 1 and not job.bounds.nproc else {}
            )
            environment = defaults | clean_environment() | _VARIABLES | {**job.variables, "PWD": str(program.folder)}
            handover = Handover(job.settings, program.replaced is None, sys.prefix, required=True)
            orders = Orders(
                inbox.path,
                job.name,
                job.bounds.steps or 0,
                job.bounds.cuts_evaluations,
                program.lines_by_source(job.lines),
            )
            environment |= handover.variables(environment) | inbox.variables({}) | orders.variables()
            environment |= shell_watch.variables(inbox.path, environment) if program.is_launcher else {}
            pipe, output = os.pipe()
            made.callback(os.close, pipe)
            made.callback(os.close, output)
            self.tail = Tail(pipe, program.redacted)
            command = program.command(inbox.path, job.bounds.nproc)
            trial = Trial(
                job.protection, command, program.folder, ours=[inbox.path], replaced=program.replaced, own_session=True
            )
            self._trial = made.enter_context(trial)
            self._keeper = trial.start(environment, stdout=output, stderr=output)
            self._started = time.monotonic()
            self.push(made.pop_all())

    @property
    def steps(self) -> int:
        return max((process.steps for process in self._inbox.read(ProcessState)), default=0)

    def has_ended(self) -> bool:
        if self._keeper.poll() is not None:
            return True
        self._lookout.look_below(self._keeper.pid)
        late = time.monotonic() - self._started - (self.job.bounds.timeout or float("inf"))
        if late > _SECONDS_TO_STOP:
            self._keeper.send_signal(END)
        elif late > 0 and not self._interrupted:
            self._interrupted = True
            self._keeper.send_signal(signal.SIGINT)  # which makes the program print where it was, and write its records
        return False

    def result(self) -> Run:
        job, inbox, status = self.job, self._inbox, None if self._interrupted else self._keeper.returncode
        self.tail.read(last=True)
        outcome, text = self._trial.outcome(), self._trial.with_real_paths(self.tail.text)
        is_full = outcome.disk_full or (status != 0 and _NO_SPACE.search(text[-2000:]))
        if is_full and job.protection.mechanism != "in place":
            raise disk_is_full()
        if job.name != "reference":
            _check_backend(inbox.read(Started), text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the result tells of lost records
            Receiver(inbox, log := CallLog())()
        memory = MemoryResult.merged(inbox.read(MemoryResult))
        memory.note_guesses(log.rows())
        return Run(
            job.program,
            job.bounds,
            status,
            output=text,
            started=inbox.read(Started),
            calls=log.rows(),
            tallies=inbox.read(Tally),
            memory=memory,
            processes=inbox.read(ProcessState),
            failed_cells=inbox.read(FailedCell),
            incidents=inbox.read(Incident),
            kernels=inbox.read(Kernel),
            two_ranks=inbox.read(TwoRanks),
            uploads=inbox.read(NotUploaded),
            numbers=[thread for process in inbox.read(ProcessNumbers) for thread in process.threads],
            failed_commands=shell_watch.failed_commands(inbox.path) if job.program.is_launcher else (),
            coverage=_coverage(job.program, inbox.read(Loaded), inbox.read(Ran)),
            unreached=list(self._lookout.unreached),
            outcome=outcome,
            is_whole=inbox.is_whole,
        )


def _coverage(program: Program, loaded: list[Loaded], ran: list[Ran]) -> Coverage:
    functions = dict.fromkeys(function for each in loaded for function in each.functions)
    called = {each.function for each in ran}
    return Coverage(
        frozenset(program.place(each.place).file for each in loaded),
        frozenset(program.place(line) for each in ran for line in each.lines),
        tuple(program.place(function) for function in functions if function not in called),
    )


def _check_backend(started: list[Started], output: str) -> None:
    """A machine that cannot run the check says nothing about the program."""
    if not started and _NO_BACKEND in output:
        raise BackendError(output.partition(_NO_BACKEND)[2].strip())
    if started and started[0].backend == "cpu":
        reason = " ".join(started[0].notes)
        raise BackendError(f"The cpu backend has no NPU to check against. Use the emulator or a chip. {reason}".strip())
