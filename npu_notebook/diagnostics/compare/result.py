"""What `compare()` gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from npu_notebook import reports
from npu_notebook.diagnostics.profile.result import KILLED
from npu_notebook.places import Placed

if TYPE_CHECKING:
    import pandas

VERDICTS = ("fail", "warn", "pass")
_ERRORS = ("max_abs_error", "max_rel_error", "cosine")
_NOT_REPEATED = "Not checked, because the CPU could not repeat them: "
_EMULATED = "The emulator uses the CPU's kernels, so it shows overflow and NaN, but not the chip's own errors."


@dataclass(slots=True)
class Row(Placed):
    """It holds its worst call's errors."""

    cell: int | None
    file: str
    line: int
    source: str
    op: str
    dtype: str
    count: int = 0
    max_abs_error: float = math.nan
    max_rel_error: float = math.nan
    cosine: float = math.nan
    verdict: str = "pass"
    module: str = ""
    note: str = ""
    rank: int | None = None


@dataclass(repr=False)
class Comparison:
    recorded: list[Row] = field(default_factory=list)
    """In the order in which they got their verdicts."""
    emulated: bool = True
    unchecked: list[str] = field(default_factory=list)
    """The operators that the CPU could not repeat."""
    finished: bool = True

    @property
    def rows(self) -> list[Row]:
        return sorted(self.recorded, key=lambda row: VERDICTS.index(row.verdict))

    @property
    def frame(self) -> pandas.DataFrame:
        """Failures first, in the order in which they happened."""
        import pandas

        types = {
            "cell": "Int64",
            "line": "int64",
            "count": "int64",
            "rank": "Int64",
            **dict.fromkeys(_ERRORS, "float64"),
        }
        frame = pandas.DataFrame(map(asdict, self.rows), columns=list(Row.__dataclass_fields__)).astype(types)
        return frame if frame["rank"].notna().any() else frame.drop(columns="rank")

    @property
    def notices(self) -> list[str]:
        said = (
            (self.emulated, _EMULATED),
            (self.unchecked, f"{_NOT_REPEATED}{', '.join(self.unchecked)}."),
            (not self.finished, KILLED),
        )
        return [text for applies, text in said if applies]

    @classmethod
    def merged(cls, parts: Sequence[Comparison]) -> Comparison:
        rows, unchecked = (
            [row for part in parts for row in part.recorded],
            {op for part in parts for op in part.unchecked},
        )
        emulated = all(part.emulated for part in parts if part.recorded or part.unchecked)
        return cls(rows, emulated, sorted(unchecked), all(part.finished for part in parts))

    @classmethod
    def from_json(cls, text: str | bytes) -> Comparison:
        with reports.reading("compare", text) as fields:
            rows = [Row(**{**row, **{name: _number(row[name]) for name in _ERRORS}}) for row in fields["rows"]]
            lists = [
                each.removeprefix(_NOT_REPEATED)[:-1] for each in fields["notices"] if each.startswith(_NOT_REPEATED)
            ]
            unchecked = [op for listed in lists for op in listed.split(", ")]
            return cls(rows, fields["emulated"], unchecked, KILLED not in fields["notices"])

    def to_json(self) -> str:
        rows = [asdict(row) | {name: _as_json(getattr(row, name)) for name in _ERRORS} for row in self.rows]
        return reports.to_json("compare", self.emulated, notices=self.notices, rows=rows)

    def __repr__(self) -> str:
        lines = ["Comparison with the CPU [emulated]" if self.emulated else "Comparison with the CPU", str(self.frame)]
        if self.unchecked:
            lines.append(f"Not checked: {', '.join(self.unchecked)}")
        return "\n".join(lines)


def _as_json(number: float) -> Any:
    """JSON has neither NaN nor infinity."""
    if math.isnan(number):
        return None
    return str(number) if math.isinf(number) else number


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)
