"""A comparison with the CPU, or with a saved reference."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npu_notebook.diagnostics.compare.result import Comparison
from npu_notebook.ui import parts
from npu_notebook.ui.formats import of_a_job
from npu_notebook.ui.tables import NOTE, SOURCE, WHERE, Column, Row, TableView

if TYPE_CHECKING:
    import pandas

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
    def __init__(self, result: Comparison, by_layer: pandas.DataFrame | None = None) -> None:
        """With `by_layer`, it shows that table, from `compare_reference`."""
        self.result, by_operator = result, by_layer is None
        frame = result.frame if by_layer is None else by_layer
        counts = {verdict: int((frame["verdict"] == verdict).sum()) for verdict in ("fail", "warn", "pass")}
        problems = counts["fail"] + counts["warn"]
        ranks = [Column("rank")] if "rank" in frame else []
        super().__init__(
            frame,
            title="Against the CPU" if by_operator else "Against the reference",
            columns=(*_BY_OPERATOR, *ranks) if by_operator else _BY_LAYER,
            emulated=result.emulated,
            counts=counts,
            notices=result.notices,
            empty="No operator was checked." if result.unchecked else parts.NO_OPERATOR,
            max_rows=(min(problems, _PROBLEM_ROWS) or _CLEAN_ROWS) if by_operator else 100,
        )
        self._clean = by_operator and not problems

    def saved(self, form: str) -> str | None:
        return of_a_job(self.result, form)

    def drawn(self) -> pandas.DataFrame:
        """Where all is well, the largest errors."""
        return self.frame.sort_values("max_rel_error", ascending=False) if self._clean else self.frame

    def row_class(self, row: Row) -> str | None:
        return {"fail": "npu-bad", "warn": "npu-warn"}.get(row["verdict"])
