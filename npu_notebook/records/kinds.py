"""The records about a process itself. A feature's result, such as a `Profile`, is a record too."""

from dataclasses import dataclass
from typing import Literal

from npu_notebook.places import NOWHERE, Place, Site


@dataclass(frozen=True)
class Started:
    """The backend is on in a process."""

    backend: str
    emulated: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ProcessState:
    """If the process is killed, its last one does not say that it has ended."""

    pid: int
    ended: bool = False
    raised: bool = False
    steps: int = 0
    """The most that one optimizer took on the NPU."""
    cpu_steps: int = 0
    cpu_site: Site = NOWHERE
    stopped: bool = False
    """Whether `--steps` ended its training."""
    forced: bool = False
    """Whether that took an exit, so that the rest of the program did not run."""
    cut: bool = False
    """Whether an evaluation was cut short."""
    unused_optimizers: tuple[Site, ...] = ()


@dataclass(frozen=True)
class Loaded:
    """A file of the user's, or a part of a cell."""

    place: Place
    functions: tuple[Place, ...]
    """Those with device code."""


@dataclass(frozen=True)
class Ran:
    lines: tuple[Place, ...] = ()
    function: Place | None = None


@dataclass(frozen=True)
class Incident:
    """Something that the program's exit status hides."""

    kind: Literal["caught", "gave up", "crashed", "signalled", "exited"]
    site: Site = NOWHERE
    text: str = ""
    pid: int = 0


@dataclass(frozen=True)
class FailedCell:
    site: Site
    error: str
    traceback: str


@dataclass(frozen=True)
class NotUploaded:
    repository: str


@dataclass(frozen=True)
class Kernel:
    """What Huawei's compiler said of a Triton kernel that was launched."""

    kind: Literal["passed", "overflow", "refused", "unknown"]
    site: Site
    name: str
    what: str = ""
    fix: str = ""


@dataclass(frozen=True)
class TwoRanks:
    """With shapes only, the first and the last of a job's ranks ran for all."""

    ranks: int
    why_not: str = ""
    """Why that did not hold."""
    all_ran: bool = False
