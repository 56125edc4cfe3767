"""What `profile()` gives. It goes by kind and count, since emulated times say nothing of the chip."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from npu_notebook import reports
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.catalog.operators import short_name
from npu_notebook.catalog.operators.advice import FUSIONS
from npu_notebook.places import NOWHERE, Placed, Site

if TYPE_CHECKING:
    import pandas

PLACEMENTS = ("refused", "no_kernel", "cpu_fallback", "slow", "unverified", "sync", "transfer", "workaround", "npu")
COLUMNS = ("cell", "file", "line", "source", "op", "placement", "count", "seconds", "bytes", "note", "library")
KILLED = "A process was killed, so its record ends at an earlier optimizer step."


@dataclass(slots=True)
class Row(Placed):
    cell: int | None
    file: str
    line: int
    source: str
    op: str
    placement: str
    count: int = 0
    seconds: float = 0.0
    bytes: int = 0
    note: str = ""
    library: str = ""
    """The innermost line of a library below the user's, such as `transformers/trainer.py:120`; or empty."""
    rank: int | None = None
    function: str = ""
    """Tells the functions apart in which the operators were called."""
    backward: str = ""
    """Such as `In backward (MulBackward0). `."""
    computes: bool = True
    """False for a view, or for an operator that only allocates or moves bytes."""
    finding: Ruling | None = None
    work: int = 0
    """Under `check`: the bytes of the calls' tensors."""
    made_at: Site = NOWHERE
    """Under `check`, for a call in float64: the line that last made such a tensor."""
    last_step: int = 0
    """How many steps had been taken at the last call."""


class Clock:
    steps = 0
    """That this process has taken on the NPU, while it reports to a parent."""


@dataclass(frozen=True)
class Tally:
    """What `check` needs of one process's operators. Of a long run, only the first plain calls have their lines."""

    rows: list[Row]
    on_host: list[Row]
    """The products and convolutions of tensors on the CPU."""
    work: int
    finished: bool
    shapes: int = 0
    steps: int = field(default_factory=lambda: Clock.steps)
    pid: int = field(default_factory=os.getpid)


@dataclass(repr=False)
class Profile:
    recorded: list[Row] = field(default_factory=list)
    """In the order in which they first happened."""
    emulated: bool = True
    torch_npu: str = ""
    """The version whose operator support the placements follow."""
    finished: bool = True

    @property
    def rows(self) -> list[Row]:
        """The frame's rows as objects, in its order. A row that a limit gave holds that `finding`."""
        return sorted(
            self.recorded, key=lambda row: (PLACEMENTS.index(row.placement), bool(row.backward), -row.count, -row.bytes)
        )

    @property
    def frame(self) -> pandas.DataFrame:
        """What most needs changing comes first. `seconds` is the host's time, and is missing where emulated."""
        return self._frame(self.rows)

    @property
    def advice(self) -> pandas.DataFrame:
        """What to change, in order: the frame's problems, then fused operators that may serve."""
        return self._frame(self._advised()).drop(columns="seconds")

    @classmethod
    def merged(cls, parts: Sequence[Profile]) -> Profile:
        rows = [row for part in parts for row in part.recorded]
        version = max((part.torch_npu for part in parts), default="")
        return cls(
            rows, all(part.emulated for part in parts if part.recorded), version, all(part.finished for part in parts)
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Profile:
        with reports.reading("profile", text) as fields:
            rows = [Row(**{**row, "seconds": row["seconds"] or 0.0}) for row in fields["rows"]]
            for row in rows:
                row.note = row.note.removeprefix(row.backward.strip()).strip()
            return cls(rows, fields["emulated"], fields.get("torch_npu", ""), KILLED not in fields["notices"])

    def to_json(self) -> str:
        rows = [{**self._columns(row), "function": row.function, "backward": row.backward} for row in self.rows]
        notices, advice = [] if self.finished else [KILLED], list(map(self._columns, self._advised()))
        return reports.to_json(
            "profile", self.emulated, torch_npu=self.torch_npu, notices=notices, rows=rows, advice=advice
        )

    def _advised(self) -> list[Row]:
        """A copy to the host is listed once, as the sync that it is."""
        rows = self.rows
        syncs = {(row.place, row.op) for row in rows if row.placement == "sync"}
        problems = [row for row in rows if row.placement not in ("npu", "workaround")]
        return [
            *(row for row in problems if row.placement == "sync" or (row.place, row.op) not in syncs),
            *_fusions(rows),
        ]

    def _columns(self, row: Row) -> dict[str, Any]:
        columns = {name: getattr(row, name) for name in (*COLUMNS, "rank")}
        return columns | {"note": (row.backward + row.note).strip(), "seconds": None if self.emulated else row.seconds}

    def _frame(self, rows: Iterable[Row]) -> pandas.DataFrame:
        import pandas

        types = {"cell": "Int64", "line": "int64", "count": "int64", "seconds": "float64", "bytes": "int64"}
        if any(row.rank is not None for row in self.recorded):
            types["rank"] = "Int64"
        return pandas.DataFrame(map(self._columns, rows), columns=list(dict.fromkeys((*COLUMNS, *types)))).astype(types)

    def __repr__(self) -> str:
        label = " [emulated]" if self.emulated else ""
        return f"Profile for torch_npu {self.torch_npu}{label}\n{self.frame}"


def _fusions(rows: list[Row]) -> Iterator[Row]:
    functions: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        if row.function and not row.backward:
            functions[row.function].setdefault(short_name(row.op), row)
    for operators in functions.values():
        for fusion in FUSIONS:
            if fusion.parts <= operators.keys():
                note = (
                    f"If this is {fusion.looks_like}, torch_npu.{fusion.operator}{fusion.call} does it in one kernel. "
                    "It is not a drop-in replacement: check the result."
                )
                row = operators[max(fusion.parts)]
                yield replace(row, op=f"torch_npu.{fusion.operator}", placement="fusable", bytes=0, note=note)
