"""What `memory()` gives, and its JSON form. This module imports no torch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from npu_notebook import reports
from npu_notebook.calllog.log import Call
from npu_notebook.catalog.shapes_only import GUESSES
from npu_notebook.diagnostics.memory.advice import Saving, chips_that_hold, savings
from npu_notebook.diagnostics.memory.usage import Usage
from npu_notebook.places import Placed

if TYPE_CHECKING:
    import pandas

COLUMNS = ("cell", "file", "line", "source", "kind", "device", "count", "bytes", "library", "rank")


@dataclass(frozen=True)
class Guess(Placed):
    """A line at which a run with shapes only used a value that was never computed."""

    cell: int | None
    file: str
    line: int
    source: str
    note: str


@dataclass(repr=False)
class MemoryResult:
    """It is filled when the `with` block ends. Sizes are in bytes, and are those of the fullest device."""

    usages: tuple[Usage, ...] = ()
    """One for each device of each process that had memory on one."""
    guesses: tuple[Guess, ...] = ()
    saved_chips: tuple[str, ...] | None = field(default=None, compare=False)
    """Those that its report names, which may be from a release with other chips."""

    @property
    def fullest(self) -> Usage | None:
        return max(self.usages, key=lambda usage: (usage.fits is False, usage.needed / usage.capacity), default=None)

    @property
    def peak(self) -> int:
        return self.fullest.peak if self.fullest else 0

    @property
    def reserved(self) -> int:
        return self.fullest.reserved if self.fullest else 0

    @property
    def shortfall(self) -> int:
        return self.fullest.shortfall if self.fullest else 0

    @property
    def fits(self) -> bool | None:
        """None where that is not known: no device was used, or the program stopped early."""
        answers = {usage.fits for usage in self.usages}
        if False in answers:
            return False
        return True if answers == {True} else None

    @property
    def nearly_full(self) -> bool:
        """Whether the peak is within 10% of the capacity, which operators' workspace may well take."""
        return any(usage.nearly_full for usage in self.usages)

    @property
    def chips(self) -> tuple[str, ...]:
        """The chips that have enough memory."""
        if self.saved_chips is not None:
            return self.saved_chips
        return chips_that_hold(self.fullest) if self.fullest else ()

    @property
    def savings(self) -> tuple[Saving, ...]:
        return savings(self.fullest) if self.fullest else ()

    @property
    def frame(self) -> pandas.DataFrame:
        """What is alive at each device's peak, the largest first."""
        import pandas

        rows = [{**asdict(row), "device": each.device, "rank": each.rank} for each in self.usages for row in each.alive]
        types = {"cell": "Int64", "line": "int64", "count": "int64", "bytes": "int64", "rank": "Int64"}
        return pandas.DataFrame(sorted(rows, key=lambda row: -row["bytes"]), columns=COLUMNS).astype(types)

    def mark_unfinished(self) -> None:
        """For a job that failed. A process that was killed early may be missing from it."""
        self.usages = tuple(replace(usage, finished=False) for usage in self.usages)
        self.saved_chips = None

    def note_guesses(self, calls: Iterable[Call]) -> None:
        found = (
            Guess(call.cell, call.file, call.line, call.source, call.note) for call in calls if call.argument in GUESSES
        )
        self.guesses = tuple(dict.fromkeys(found))

    @classmethod
    def merged(cls, parts: Sequence[MemoryResult]) -> MemoryResult:
        usages = sorted(
            (usage for part in parts for usage in part.usages), key=lambda each: (each.rank or 0, each.device)
        )
        return cls(tuple(usages), tuple(dict.fromkeys(guess for part in parts for guess in part.guesses)))

    @classmethod
    def from_json(cls, text: str | bytes) -> MemoryResult:
        with reports.reading("memory", text) as fields:
            return cls(
                tuple(map(Usage.from_json, fields["usages"])),
                tuple(Guess(**each) for each in fields["guesses"]),
                tuple(fields["chips"]),
            )

    def to_json(self) -> str:
        summary = {name: getattr(self, name) for name in ("fits", "nearly_full", "peak", "reserved", "shortfall")}
        advice = {"chips": self.chips, "savings": [asdict(saving) for saving in self.savings]}
        emulated = any(usage.emulated for usage in self.usages)
        recorded = {name: value for name, value in asdict(self).items() if name != "saved_chips"}
        return reports.to_json("memory", emulated, **summary, **advice, **recorded)

    def __repr__(self) -> str:
        if (usage := self.fullest) is None:
            return "MemoryResult(no device was used)"
        labels = [label for label, on in (("emulated", usage.emulated), ("shapes only", usage.shapes_only)) if on]
        fields = [f"{name}={getattr(self, name)}" for name in ("peak", "reserved", "fits")]
        return f"MemoryResult({', '.join([*fields, *labels])})"
