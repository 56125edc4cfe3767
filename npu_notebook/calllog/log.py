"""The call log: one row of text for each distinct intercepted call."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from npu_notebook.catalog.rules.rule import Status
from npu_notebook.places import Placed

if TYPE_CHECKING:
    import pandas

COLUMNS = ("cell", "file", "line", "source", "api", "argument", "before", "after", "status", "note", "count", "rank")
MAX_ROWS = 200_000


class Step(NamedTuple):
    """One frame of a stack, as text."""

    file: str
    line: int
    function: str
    source: str


@dataclass(slots=True, eq=False)
class Call(Placed):
    cell: int | None
    """The execution count of the cell that holds the line; None for a line of a file."""
    file: str
    """The path of the file that holds the line; empty for a cell."""
    line: int
    source: str
    api: str
    argument: str
    before: str
    after: str
    status: Status
    note: str = ""
    count: int = 0
    rank: int | None = None
    context: tuple[tuple[int, str], ...] = ()
    """The numbered lines around `line`."""
    stack: tuple[Step, ...] = ()
    """The first such call's frames, from the user's line down through any library."""

    @property
    def key(self) -> tuple[Any, ...]:
        """Calls with equal keys share a row."""
        return (
            self.cell,
            self.file,
            self.line,
            self.api,
            self.argument,
            self.before,
            self.after,
            self.status,
            self.rank,
        )


class CallLog:
    def __init__(self, max_rows: int = MAX_ROWS) -> None:
        self.max_rows = max_rows
        self.dropped = 0
        """How many calls were translated but got no row, because the log was full."""
        self.watchers: list[Callable[[Call, FrameType], None]] = []
        """Each is called before every intercepted call runs, with its row and the user's frame."""
        self.feeds: list[Callable[[], None]] = []
        """Each is called before the log is read, to `merge` calls made in other processes."""
        self.shortcuts: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        """The wrappers' way from a call site to its row, which spares them a walk up the stack."""
        self._rows: dict[tuple[Any, ...], Call] = {}
        self._lock = threading.RLock()

    def add(self, call: Call) -> Call | None:
        """Count `call.count` more of this call. Returns its row, or None where the log is full."""
        with self._lock:
            row = self._rows.get(call.key)
            if row is not None:
                row.count += call.count
            elif len(self._rows) < self.max_rows:
                row = self._rows[call.key] = call
            else:
                self.dropped += call.count
            return row

    def rows(self) -> list[Call]:
        """The live rows, in the order of their first calls."""
        for feed in list(self.feeds):
            feed()
        with self._lock:
            return list(self._rows.values())

    def mark(self) -> dict[Call, int]:
        """The counts now, for `since`."""
        return {row: row.count for row in self.rows()}

    def since(self, mark: dict[Call, int]) -> list[Call]:
        """Copies of the rows called after `mark`, counting only those calls."""
        return [replace(row, count=more) for row in self.rows() if (more := row.count - mark.get(row, 0))]

    def clear(self) -> None:
        self.rows()  # or calls that children have already made would come back
        with self._lock:
            self._rows.clear()
            self.shortcuts.clear()
            self.dropped = 0

    def start_afresh_after_fork(self) -> None:
        """Forget the parent's rows and listeners, and its lock, which another thread may have held."""
        self._lock = threading.RLock()
        self.feeds.clear()
        self.watchers.clear()
        self.clear()


@functools.cache
def call_log() -> CallLog:
    return CallLog()


def to_frame(rows: Iterable[Call]) -> pandas.DataFrame:
    import operator

    import pandas

    frame = pandas.DataFrame(map(operator.attrgetter(*COLUMNS), rows), columns=list(COLUMNS))
    return frame.astype({"cell": "Int64", "line": "int64", "count": "int64", "rank": "Int64"})


def calls() -> pandas.DataFrame:
    """Return the call log as a DataFrame: each intercepted call, with its device before and after translation."""
    return to_frame(call_log().rows())
