"""A profile: a chart, what to change, and the cell's annotated source."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from npu_notebook.backends.ascend.task_queue import note_on_times
from npu_notebook.diagnostics.profile.result import KILLED, Profile
from npu_notebook.ui import parts
from npu_notebook.ui.formats import of_a_job, records
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.source import Note, numbered, source_html, source_text
from npu_notebook.ui.tables import NOTE, SOURCE, WHERE, Column, Row, table_html, table_text
from npu_notebook.ui.view import View
from npu_notebook.ui.wrapping import breakable

_PLACEMENTS: dict[str, parts.Tone] = {
    "refused": "bad",
    "no_kernel": "bad",
    "cpu_fallback": "bad",
    "workaround": "info",
    "slow": "warn",
    "unverified": "warn",
    "sync": "warn",
    "transfer": "info",
    "npu": "good",
}
_ADVICE_ROWS, _CHART_ROWS = 10, 8
_COLUMNS = (
    Column("placement"),
    WHERE,
    SOURCE,
    Column("op"),
    Column("count"),
    Column("bytes", value=lambda row: row["bytes"] or None),
    NOTE,
)
_IN_LIBRARY = (*_COLUMNS[:3], Column("library", moves=True), *_COLUMNS[3:])


class ProfileView(View):
    title = "Profile"
    styles = ("styles/source", "profile/style")
    max_rows: int | None = _ADVICE_ROWS
    """With None, as in a file, all the advice and every row are shown."""

    def __init__(self, profile: Profile, source: str = "", cell: int | None = None) -> None:
        self.result = profile
        self.frame, self.advice, self.emulated = profile.frame, profile.advice, profile.emulated
        self.rows, self.lines = records(self.frame), numbered(source) if source else []
        self.totals = {name: sum(row["count"] for row in self.rows if row["placement"] == name) for name in _PLACEMENTS}
        self.about = _about(profile)
        by_line: dict[int, list[Row]] = defaultdict(list)
        for row in self.rows:
            if row["cell"] == cell and not row["file"]:
                by_line[row["line"]].append(row)
        self.notes = {line: _notes(rows) for line, rows in by_line.items()}

    def saved(self, form: str) -> str | None:
        return of_a_job(self.result, form)

    def summary(self) -> Html:
        return parts.counts(self.totals)

    def summary_text(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self.totals.items() if count)

    def body(self) -> Html:
        if not self.rows:
            return tag("p", self._verdict(), class_="npu-empty")
        advice = records(self.advice.iloc[: self.max_rows])
        return join(
            parts.section("What to change"),
            table_html(advice, _columns(advice)) if advice else None,
            tag("p", verdict, class_="npu-quiet") if (verdict := self._verdict()) else None,
            parts.section("Operators by line"),
            self._chart(),
            [parts.section("This cell"), source_html(self.lines, self.notes)] if self.lines else None,
            [parts.section("All operators"), table_html(self.rows, _columns(self.rows))] if not self.max_rows else None,
            tag("p", self.about, class_="npu-quiet"),
        )

    def body_text(self) -> str:
        advice = records(self.advice.iloc[: self.max_rows])
        source = source_text(self.lines, self.notes) if self.rows else ""
        return "\n".join(
            filter(None, (table_text(advice, _columns(advice)) if advice else "", self._verdict(), source, self.about))
        )

    def _verdict(self) -> str:
        if not self.rows:
            return parts.NO_OPERATOR
        if self.advice.empty:
            return "Nothing. No refused or slow operator, CPU fallback, sync or transfer was found."
        more = len(self.advice.iloc[self.max_rows :]) if self.max_rows else 0
        return f"… and {more:,} more, all in .advice" if more > 0 else ""

    def _chart(self) -> Html:
        """Lines with problems first. A bar's length is the line's share of the busiest line's operators."""
        lines: dict[str, Counter[str]] = defaultdict(Counter)
        for row in self.rows:
            lines[row["library"] or WHERE.text(row)][row["placement"]] += row["count"]
        shown = list(lines.items())[:_CHART_ROWS]
        longest = max(counts.total() for _, counts in shown)

        def bar(counts: Counter[str]) -> Html:
            return join(
                tag(
                    "span",
                    class_=f"npu-{tone}",
                    style=f"width:{counts[name] / longest:.1%}",
                    title=f"{counts[name]:,} {name}",
                )
                for name, tone in _PLACEMENTS.items()
                if counts[name]
            )

        def label(where: str, counts: Counter[str]) -> Html:
            return parts.separated(tag("span", parts.brief_place(where)), parts.muted(f"{counts.total():,}"))

        rows = (tag("div", label(where, counts), tag("div", bar(counts))) for where, counts in shown)
        return tag("div", rows, class_="npu-bars")


def _about(profile: Profile) -> str:
    basis = f"Placements follow torch_npu {profile.torch_npu}'s operator table and the chip's known limits."
    if not profile.finished:
        basis = f"{KILLED} {basis}"
    if profile.emulated:
        return f"{basis} Counts and bytes are predicted. The emulator cannot measure speed."
    return (
        f"{basis} The seconds in .frame are measured on the host, so the NPU's time appears at the next sync. "
        f"{note_on_times()}"
    ).strip()


def _columns(rows: Sequence[Row]) -> tuple[Column, ...]:
    columns = _IN_LIBRARY if any(row["library"] for row in rows) else _COLUMNS
    return (*columns, Column("rank")) if rows and "rank" in rows[0] else columns


def _notes(rows: list[Row]) -> list[Note]:
    notes = []
    for name, tone in _PLACEMENTS.items():
        if found := [row for row in rows if row["placement"] == name]:
            label, size = f"{sum(row['count'] for row in found):,} {name}", sum(row["bytes"] for row in found)
            operators = "" if name == "npu" else ", ".join(list(dict.fromkeys(row["op"] for row in found))[:3])
            detail = " ".join(filter(None, (operators, parts.size(size) if size else "")))
            html = parts.separated(parts.badge(label, tone), detail and parts.muted(breakable(detail)))
            notes.append(Note(f"{label} {detail}".strip(), tone, html))
    return notes
