"""What a scan found, folded by cause: how much is automatic, and what needs a manual change."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from npu_notebook.porting.causes import Cause, Row, by_cause, by_file
from npu_notebook.porting.findings import ScanFinding, to_frame
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, printable, tag
from npu_notebook.ui.parts import prose
from npu_notebook.ui.tables import CHANGE, WHERE, Column, shorten, table_html, table_text
from npu_notebook.ui.view import View

if TYPE_CHECKING:
    import pandas

_ACTIONS = {"review": "by hand", "rewrite": "automatic", "none": "no change"}
_FILE_COLUMNS = (
    Column("file", "code"),
    Column("blockers", "number"),
    Column("by hand", "number"),
    Column("automatic", "number"),
)
_PLACE_COLUMNS = (
    Column("where", value=WHERE.text),  # in full, since many files of a project have the same name
    Column("source", value=lambda row: shorten(row["source"], 160)),
    CHANGE,
)
_EMPTY = (
    "No CUDA code was found. Check that these are the right files. "
    "A scan does not see inside libraries: %npu_check, or `npu-notebook check`, runs the program and sees them too."
)
_MAX_OPEN_PLACES = 3
_MAX_PLACES = 30
_MAX_FILES = 10
_MAX_KINDS = 12


class ScanView(View):
    """`frame` has a row for each place, in the order of the files. What needs a manual change is drawn first."""

    styles = ("porting/style",)
    max_rows: int | None = 100
    """Causes that are drawn. With None, every cause, place and file is."""

    def __init__(self, findings: Sequence[ScanFinding], not_read: Mapping[str, int], title: str = "Scan") -> None:
        self.findings, self._not_read, self.title = findings, not_read, title
        self.automatic = sum(finding.action == "rewrite" for finding in findings)
        self.by_hand = sum(finding.action == "review" for finding in findings)
        self.blockers = sum(finding.status == "unsupported" for finding in findings)

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return to_frame(self.findings, self._not_read)

    @functools.cached_property
    def causes(self) -> list[Cause]:
        return by_cause(list(map(vars, self.findings)))

    @functools.cached_property
    def files(self) -> list[Row]:
        """Empty unless there are several."""
        counts = by_file(row for cause in self.causes for row in cause.places)
        return [
            {
                "file": parts.short_path(file),
                "blockers": count["unsupported"] or None,
                "by hand": count["review"] or None,
                "automatic": count["rewrite"] or None,
            }
            for file, count in counts.items()
            if len(counts) > 1
        ]

    def not_read(self) -> str:
        kinds = sorted(self._not_read.items(), key=lambda kind: -kind[1])
        listed = [f"{kind} ({count:,})" for kind, count in kinds[: self._limit(_MAX_KINDS)]]
        if len(kinds) > len(listed):
            listed.append(f"and {parts.plural(len(kinds) - len(listed), 'more kind')}")
        return printable(f"Not read: {', '.join(listed)}.") if kinds else ""

    def summary_text(self) -> str:
        if not self.findings:
            return ""
        return f"{self._share()}, {self.by_hand:,} by hand, {self._blockers()}"

    def _blockers(self) -> str:
        """They are counted among the others too."""
        return f"including {parts.plural(self.blockers, 'blocker')}" if self.blockers else "0 blockers"

    def summary(self) -> Html:
        badges = (
            (self.automatic, self._share(), "good"),
            (self.by_hand, f"{self.by_hand:,} by hand", "warn"),
            (self.blockers, self._blockers(), "bad"),
        )
        return parts.separated(*(parts.badge(text, tone) for count, text, tone in badges if count))  # type: ignore[arg-type]

    def body(self) -> Html:
        causes, files = self.causes[: self.max_rows], self.files[: self._limit(_MAX_FILES)]
        blocks = [join(map(self._cause_html, causes)) if causes else tag("p", prose(_EMPTY), class_="npu-empty")]
        blocks.append(_quiet(_more(len(self.causes) - len(causes), "cause")))
        if files:
            blocks.insert(0, parts.section("By cause"))
            blocks += [parts.section("By file"), table_html(files, self._file_columns())]
            blocks.append(_quiet(_more(len(self.files) - len(files), "file")))
        return tag("div", blocks, _quiet(self.not_read()), class_="npu-findings")

    def body_text(self) -> str:
        causes, files = self.causes[: self.max_rows], self.files[: self._limit(_MAX_FILES)]
        lines = [line for cause in causes for line in self._cause_lines(cause)] or [_EMPTY]
        lines.append(_more(len(self.causes) - len(causes), "cause"))
        if files:
            lines += ["\n" + table_text(files, self._file_columns()), _more(len(self.files) - len(files), "file")]
        return "\n".join(filter(None, (*lines, self.not_read())))

    def _cause_html(self, cause: Cause) -> Html:
        places = cause.places[: self._limit(_MAX_PLACES)]
        labels = parts.separated(
            tag("span", parts.separated(parts.badge(cause.status), parts.muted(_ACTIONS[cause.action]))),
            parts.code(cause.rule),
            parts.muted(parts.plural(len(cause.places), "place")),
            CHANGE.markup(places[0]),
            tag("span", cause.note, class_="npu-cause-note") if cause.note else None,
        )
        head, table = tag("summary", labels), table_html(places, _PLACE_COLUMNS)
        rest = _quiet(_more(len(cause.places) - len(places), "place"))
        is_open = not self.files and len(places) <= _MAX_OPEN_PLACES and cause.action == "review"
        return tag("details", head, table, rest, class_="npu-cause", open="open" if is_open else None)

    def _cause_lines(self, cause: Cause) -> Iterator[str]:
        count = parts.plural(len(cause.places), "place")
        yield f"{cause.status}, {_ACTIONS[cause.action]}: {cause.rule} ({count})"
        yield textwrap.indent(printable(cause.note), "    ")
        places = cause.places[: self._limit(_MAX_OPEN_PLACES)]
        for row in places:
            change = parts.change_text(shorten(row["before"], 60), shorten(row["after"], 60)) if row["after"] else ""
            line = f"{WHERE.text(row)}: {change or shorten(row['source'], 120)}"
            yield "    " + printable(" ".join(line.split()))
        yield textwrap.indent(_more(len(cause.places) - len(places), "place"), "    ")

    def _file_columns(self) -> list[Column]:
        return [column for column in _FILE_COLUMNS if any(row[column.name] for row in self.files)]

    def _limit(self, usual: int) -> int | None:
        return None if self.max_rows is None else usual

    def _share(self) -> str:
        total = self.automatic + self.by_hand
        return f"{self.automatic:,} automatic" + (f" ({100 * self.automatic // total}%)" if total else "")


def _more(count: int, noun: str) -> str:
    return f"… and {parts.plural(count, f'more {noun}')}, all in .frame" if count else ""


def _quiet(text: str) -> Html:
    return tag("p", text, class_="npu-quiet") if text else join()
