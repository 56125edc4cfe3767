"""A port as a side-by-side diff, with what needs a manual change under it."""

from __future__ import annotations

import difflib
import itertools
import os
from collections.abc import Iterator

from npu_notebook.porting.plan import Change, Port, lines
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.porting.scan_view import ScanView
from npu_notebook.ui.tables import CHANGE, WHERE, Row, shorten, table_html, table_text
from npu_notebook.ui.view import View, in_kernel
from npu_notebook.ui.wrapping import breakable

_LINE_CHARACTERS = 300
_MAX_IGNORED = 20


class PortView(View):
    title = "Port"
    styles = ("porting/style",)
    max_rows: int | None = 400
    """Lines of the diff that are drawn."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.frame = port.frame
        self.remaining = ScanView(
            [each for each in port.findings if each.action == "review"], port.listing.not_read, "Left for you"
        )
        self.is_of_a_folder = port.frame["file"].nunique() > 1

    @property
    def diff(self) -> str:
        return self.port.diff

    def summary_text(self) -> str:
        edits = sum(bool(finding.edits) and finding not in self.port.skipped for finding in self.port.findings)
        files = {change.file for change in self.port.changes}
        where = f" in {parts.plural(len(files), 'file')}" if files - {""} else ""
        skipped = f", {len(self.port.skipped):,} skipped" if self.port.skipped else ""
        return f"{parts.plural(edits, 'edit')}{where}{skipped}, {len(self.remaining.frame):,} by hand"

    def outcome(self) -> str:
        written = self.port.written
        if written:
            what = written[0] if len(written) == 1 else parts.plural(len(written), "file")
            return f"Wrote {what}.{self._kept()}{self._ignored()}"
        if self.port.changes or self.port.skipped:
            # After a page is reloaded, Jupyter keeps this text even if a button then writes.
            return f"Nothing was written{' when this cell ran' if in_kernel() else ''}. Add --out DIR or --write."
        return "Nothing to change automatically. Next, run it under %npu_check or npu-notebook check."

    def _ignored(self) -> str:
        ignored = self.port.listing.ignored
        names = [*map(str, ignored[:_MAX_IGNORED]), *(["…"] if len(ignored) > _MAX_IGNORED else [])]
        return f" Not ported or copied, because git ignores them: {', '.join(names)}." if ignored else ""

    def _kept(self) -> str:
        kept = self.port.kept
        if len(kept) > 1:
            return f" The {len(kept):,} files that they replaced are in {os.path.commonpath(kept)}."
        return f" The file that was replaced is now {kept[0]}." if kept else ""

    def diff_html(self) -> Html:
        rows = (row for change in self.port.changes for row in _rows(change))
        drawn = list(itertools.islice(rows, self.max_rows))
        rest = tag("p", "… and more, all in .diff", class_="npu-quiet") if next(rows, None) else None
        return join(tag("table", tag("tbody", drawn), class_="npu-diff") if drawn else None, rest)

    def findings_html(self) -> Html | None:
        """For a folder, the summary of all findings. Else those that are left."""
        if self.is_of_a_folder:
            return join(ScanView(self.port.findings, self.port.listing.not_read).body(), parts.section("Edits"))
        if self.remaining.frame.empty:
            return tag("p", text, class_="npu-quiet") if (text := self.remaining.not_read()) else None
        return join(parts.section(self.remaining.title), self.remaining.body())

    def remaining_text(self) -> str:
        if self.remaining.frame.empty:
            return self.remaining.not_read()
        return f"\n{self.remaining.title}:\n{self.remaining.body_text()}"

    def _skipped_rows(self) -> list[Row]:
        return [vars(finding) for finding in self.port.findings if finding in self.port.skipped]

    def body(self) -> Html:
        shown, skipped = [self.findings_html(), self.diff_html()], self._skipped_rows()
        return join(
            shown if self.is_of_a_folder else shown[::-1],
            [parts.section("Skipped"), table_html(skipped, (WHERE, CHANGE))] if skipped else None,
            tag("p", self.outcome(), class_="npu-quiet"),
        )

    def body_text(self) -> str:
        diff, rows = self.diff.replace("\r", "").rstrip("\n"), self._skipped_rows()
        skipped = f"\nSkipped:\n{table_text(rows, (WHERE, CHANGE))}" if rows else ""
        return "\n".join(filter(None, (diff, self.remaining_text(), skipped, self.outcome())))


def _rows(change: Change) -> Iterator[Html]:
    yield tag("tr", tag("th", breakable(parts.place(change.cell, change.file, None)), colspan=4))
    old, new = ([shorten(line.rstrip("\r\n"), _LINE_CHARACTERS) for line in lines(text)] for text in change[2:])
    for number, group in enumerate(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(1)):
        if number:
            yield tag("tr", tag("td", "⋮", class_="npu-line"), tag("td", colspan=3))
        for kind, i, j, k, m in group:
            for left, right in _paired(old, new, range(i, j), range(k, m)):
                both = left is not None and right is not None
                before, after = "" if left is None else old[left], "" if right is None else new[right]
                texts = parts.marked(before, after) if both and kind != "equal" else map(breakable, (before, after))
                sides = zip((left, right), texts, ("npu-bad", "npu-good"), strict=True)
                yield tag("tr", (_side(index, text, tone if kind != "equal" else None) for index, text, tone in sides))


def _paired(old: list[str], new: list[str], left: range, right: range) -> Iterator[tuple[int | None, int | None]]:
    """Where a block has gained or lost lines, each changed line goes beside the one that it is most like."""
    i, k = left.start, right.start
    while i < left.stop or k < right.stop:
        surplus = (right.stop - k) - (left.stop - i)
        alike = i < left.stop and k < right.stop and difflib.SequenceMatcher(None, old[i], new[k]).ratio() > 0.6
        takes_left, takes_right = alike or surplus <= 0, alike or surplus >= 0
        yield i if takes_left else None, k if takes_right else None
        i, k = i + takes_left, k + takes_right


def _side(index: int | None, text: str, tone: str | None) -> Html:
    number = tag("td", None if index is None else index + 1, class_="npu-line")
    return join(number, tag("td", parts.source_line(text), class_=None if index is None else tone))
