"""The doctor's checks, and their summary for a bug report."""

from __future__ import annotations

import platform
from pathlib import Path
from typing import TYPE_CHECKING

from npu_notebook import __version__
from npu_notebook.diagnostics.doctor.verdict import verdict
from npu_notebook.ui.formats import records
from npu_notebook.ui.markup import Html, join, printable, tag
from npu_notebook.ui.parts import Tone, notice, prose
from npu_notebook.ui.tables import Column, Row, TableView

if TYPE_CHECKING:
    import pandas

_STATUSES = ("fail", "warn", "ok", "skip")
_TONES: dict[str, Tone] = {"fail": "bad", "warn": "warn", "ok": "good", "skip": "info"}


def _fix(row: Row) -> Html:
    return tag("span", prose(row["fix"]), class_="npu-advice") if row["fix"] else Html()


class DoctorView(TableView):
    styles = ("styles/advice",)

    def __init__(self, frame: pandas.DataFrame) -> None:
        super().__init__(
            frame,
            title="Doctor",
            columns=(Column("status"), Column("check"), Column("found"), Column("fix", html=_fix, below=True)),
            counts={status: int((frame["status"] == status).sum()) for status in _STATUSES},
        )
        self.verdict = verdict(records(frame))

    def body(self) -> Html:
        lines = tag("div", tag("b", self.verdict.summary)), tag("div", "Next: ", prose(self.verdict.next_step))
        return join(super().body(), tag("div", notice(*lines, tone=_TONES[self.verdict.status]), class_="npu-advice"))

    def body_text(self) -> str:
        return f"{super().body_text()}\n\n{self.verdict.summary}\nNext: {self.verdict.next_step}"

    def drawn(self) -> pandas.DataFrame:
        return self.frame.sort_values("status", key=lambda statuses: statuses == "skip", kind="stable")

    def row_class(self, row: Row) -> str | None:
        return {"fail": "npu-bad", "warn": "npu-warn"}.get(row["status"])

    def bug_report(self) -> str:
        """A block of Markdown. The home folder's name is left out."""
        about = f"npu_notebook {__version__}, Python {platform.python_version()}, {platform.platform()}"
        rows = (f"{row['status']:<4}  {row['check']}: {' '.join(row['found'].split())}" for row in records(self.frame))
        text = "\n".join([about, *rows]).replace("`", "'")
        home = str(Path.home())
        return f"```text\n{printable(text.replace(home, '~') if len(home) > 1 else text)}\n```\n"
