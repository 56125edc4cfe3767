"""A comparison with the CPU, or with a saved reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from npu_notebook.ui import parts
from npu_notebook.ui.tables import NOTE, SOURCE, WHERE, Column, Row, TableView

if TYPE_CHECKING:
    import pandas

_EMULATED = "The emulator uses the CPU's kernels, so it shows overflow and NaN, but not the chip's own errors."
_CLEAN_ROWS, _PROBLEM_ROWS = 5, 20


def _figure(name: str, heading: str, form: str) -> Column:
    return Column(heading, "number", value=lambda row: "" if row[name] is None else format(row[name], form))


_ERRORS = (
    _figure("max_abs_error", "abs error", ".2g"),
    _figure("max_rel_error", "rel error", ".2g"),
    _figure("cosine", "cosine", ".6f"),
)
_BY_OPERATOR = (
    Column("verdict"),
    WHERE,
    SOURCE,
    Column("module", "code", moves=True),
    Column("op"),
    Column("dtype"),
    *_ERRORS,
    NOTE,
)
_BY_LAYER = (Column("verdict"), Column("module", "code"), Column("type"), Column("dtype"), *_ERRORS, NOTE)


class CompareView(TableView):
    def __init__(self, frame: pandas.DataFrame, emulated: bool, unchecked: Sequence[str] = ()) -> None:
        by_operator = "op" in frame
        counts = {verdict: int((frame["verdict"] == verdict).sum()) for verdict in ("fail", "warn", "pass")}
        problems = counts["fail"] + counts["warn"]
        notices = [_EMULATED] if emulated else []
        if unchecked:
            notices.append(f"Not checked, because the CPU could not repeat them: {', '.join(unchecked)}.")
        super().__init__(
            frame,
            title="Against the CPU" if by_operator else "Against the reference",
            columns=_BY_OPERATOR if by_operator else _BY_LAYER,
            emulated=emulated,
            counts=counts,
            notices=notices,
            empty="No operator was checked." if unchecked else parts.NO_OPERATOR,
            max_rows=(min(problems, _PROBLEM_ROWS) or _CLEAN_ROWS) if by_operator else 100,
        )
        self._clean = by_operator and not problems

    def drawn(self) -> pandas.DataFrame:
        """Where all is well, the largest errors."""
        return self.frame.sort_values("max_rel_error", ascending=False) if self._clean else self.frame

    def row_class(self, row: Row) -> str | None:
        return {"fail": "npu-bad", "warn": "npu-warn"}.get(row["verdict"])
