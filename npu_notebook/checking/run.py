"""All that one run of the program recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from npu_notebook.calllog.log import Call
from npu_notebook.checking.program import Program
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Row, Tally
from npu_notebook.diagnostics.results.numbers import Numbers
from npu_notebook.launch.protection.plan import Outcome
from npu_notebook.launch.shell_watch import FailedCommand
from npu_notebook.places import Place, Placed, Site
from npu_notebook.records.kinds import FailedCell, Incident, Kernel, NotUploaded, ProcessState, Started, TwoRanks


@dataclass(frozen=True)
class Bounds:
    steps: int | None = None
    timeout: float | None = None
    nproc: int | None = None
    cuts_evaluations: bool = True


@dataclass(frozen=True)
class Coverage:
    """Of the user's code."""

    files: frozenset[str] = frozenset()
    """Those that were loaded."""
    lines: frozenset[Place] = frozenset()
    """Of the lines that the scan found, those that ran."""
    uncalled: tuple[Place, ...] = ()
    """The functions with device code that did not run."""


@dataclass(frozen=True)
class Run:
    program: Program
    bounds: Bounds
    status: int | None = 0
    """None where the time ran out."""
    output: str = ""
    started: Sequence[Started] = ()
    calls: Sequence[Call] = ()
    tallies: Sequence[Tally] = ()
    memory: MemoryResult = field(default_factory=MemoryResult)
    processes: Sequence[ProcessState] = ()
    failed_cells: Sequence[FailedCell] = ()
    failed_commands: Sequence[FailedCommand] = ()
    incidents: Sequence[Incident] = ()
    uploads: Sequence[NotUploaded] = ()
    kernels: Sequence[Kernel] = ()
    two_ranks: Sequence[TwoRanks] = ()
    numbers: Sequence[Numbers] = ()
    coverage: Coverage = Coverage()
    unreached: Sequence[str] = ()
    """The commands of the processes that had torch, and no transfer."""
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
        """Of every process."""
        return [row for tally in self.tallies for row in tally.rows]

    @property
    def steps(self) -> int:
        return max((process.steps for process in self.processes), default=0)

    @property
    def stopped(self) -> bool:
        """Whether `--steps` ended its training."""
        return any(process.stopped for process in self.processes)

    @property
    def forced(self) -> bool:
        """Whether `--steps` had to end the whole program."""
        return any(process.forced for process in self.processes)

    @property
    def failed(self) -> bool:
        return self.status != 0 or bool(self.failed_cells)

    @property
    def used_npu(self) -> bool:
        return bool(self.rows or self.memory.usages)

    def place_of(self, row: Placed | Site) -> Place:
        return self.program.place(row.place)
