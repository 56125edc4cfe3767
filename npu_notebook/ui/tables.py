"""Rows as an HTML table and as aligned text, and the view of a whole DataFrame."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from npu_notebook.ui import parts
from npu_notebook.ui.formats import records
from npu_notebook.ui.markup import Html, join, printable, tag
from npu_notebook.ui.view import View
from npu_notebook.ui.wrapping import breakable

if TYPE_CHECKING:
    import pandas

Row = Mapping[str, Any]
Kind = Literal["text", "code", "status", "number", "bytes"]

MAX_CELL_CHARACTERS = 2_000
_NARROWEST_CLIP = 24
_SIDE_CHARACTERS = 300
_ROWS_PER_TABLE = 200
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("status", "verdict", "placement"), "status"),
    **dict.fromkeys(("source", "api", "op", "argument", "before", "after", "dtype", "device", "shape"), "code"),
    **dict.fromkeys(("cell", "line", "count", "rank", "seconds", "max_abs_error", "max_rel_error", "cosine"), "number"),
    **dict.fromkeys(("bytes", "total_memory", "L2_cache_size"), "bytes"),
}


@dataclass(frozen=True)
class Column:
    name: str
    """The heading, and the row's key unless `value` is given."""
    kind: Kind | None = None
    """By default it follows from the name: `status` is a badge, `source` is code, `bytes` is a size."""
    value: Callable[[Row], Any] | None = None
    html: Callable[[Row], Html] | None = None
    """Replaces the cell's HTML. The text form still comes from `value`."""
    below: bool = False
    """Put it on a line of its own under the row, where it is not empty: for notes and fixes."""
    clip: bool = False
    """Cut it short where the table would be too wide for the screen."""
    moves: bool = False
    """Move it under the row in a narrow window."""

    @property
    def shown_as(self) -> Kind:
        return self.kind or _KINDS.get(self.name, "text")

    def text(self, row: Row) -> str:
        value = self.value(row) if self.value else row[self.name]
        if value is None:
            return ""
        if self.shown_as == "bytes" and not isinstance(value, str):
            return parts.size(value)
        if isinstance(value, float):
            return f"{value:.6g}"
        if self.name == "count":
            return f"{value:,}"
        return shorten(printable(value), MAX_CELL_CHARACTERS)

    def markup(self, row: Row) -> Html:
        if self.html:
            return self.html(row)
        text = self.text(row)
        if text and self.shown_as == "status":
            return parts.badge(text)
        if text and self.clip:
            return tag("code", breakable(text), title=text if len(text) > _NARROWEST_CLIP else None)
        if text and self.shown_as == "code":
            return parts.code(text)
        return join(text) if self.below else breakable(text)

    @property
    def classes(self) -> str | None:
        if self.shown_as in ("number", "bytes"):
            return "npu-number"
        names = (name for name, is_set in (("npu-clip", self.clip), ("npu-moves", self.moves)) if is_set)
        return " ".join(names) or None


def _place(row: Row) -> str:
    return parts.place(row.get("cell"), row.get("file"), row.get("line"))


def _both_sides(row: Row) -> tuple[str, str]:
    return shorten(row["before"] or "", _SIDE_CHARACTERS), shorten(row["after"] or "", _SIDE_CHARACTERS)


WHERE = Column("where", value=_place, html=lambda row: parts.brief_place(_place(row)))
SOURCE = Column("source", clip=True, moves=True)
NOTE = Column("note", below=True)
CHANGE = Column(
    "before → after",
    value=lambda row: parts.change_text(*_both_sides(row)),
    html=lambda row: parts.change(*_both_sides(row)),
)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def table_html(
    rows: Iterable[Row], columns: Sequence[Column], row_class: Callable[[Row], str | None] = lambda row: None
) -> Html:
    across = [column for column in columns if not column.below]

    def lines(row: Row) -> Html:
        cells = (tag("td", column.markup(row), class_=column.classes) for column in across)
        below = [tag("div", markup) for column in columns if column.below and (markup := column.markup(row))]
        extra = row_below(below, across, "npu-below") if below else None
        return tag("tbody", tag("tr", cells, class_=row_class(row)), extra)

    return framed(list(map(lines, rows)), across)


def row_below(content: Any, columns: Sequence[Column], style: str) -> Html:
    """A row of one cell, which starts at the second column."""
    cell = tag("td", content, colspan=max(len(columns) - 1, 1), style=parts.LEFT)
    return tag("tr", tag("td"), cell, class_=style)


def framed(bodies: Sequence[Html], columns: Sequence[Column]) -> Html:
    """The table around its rows, each a `tbody`. The stylesheet lays it out as a grid, so it gets the column counts.

    Many rows become several tables, and a browser lays out only those in view. One grid of 20,000 rows takes minutes.
    """
    head = tag("tr", (tag("th", column.name, class_=column.classes) for column in columns))
    counts = f"--npu-wide:{len(columns)};--npu-narrow:{sum(not column.moves for column in columns)}"
    if len(columns) > 6:  # the stylesheet undoes this. Without it, no column can move under its row to make room
        counts += f";font-size:{10 if len(columns) > 8 else 11}px"
    chunks = (bodies[start : start + _ROWS_PER_TABLE] for start in range(0, len(bodies), _ROWS_PER_TABLE))
    tables = (tag("table", tag("thead", head), chunk, class_="npu-table", style=counts) for chunk in chunks)
    return join(tag("div", table, class_="npu-scroll") for table in tables)


def table_text(rows: Iterable[Row], columns: Sequence[Column]) -> str:
    """Cells never wrap, so that a line can be searched and a command copied."""
    from rich.cells import cell_len, set_cell_size

    rows = list(rows)
    screen = shutil.get_terminal_size((160, 24)).columns
    across = [column for column in columns if not column.below]
    grid = [[column.name for column in across]]
    grid += [[" ".join(column.text(row).expandtabs(4).splitlines()) for column in across] for row in rows]
    widths = [max(map(cell_len, cells)) for cells in zip(*grid, strict=True)]
    for index, column in enumerate(across):
        if column.clip:
            excess = max(sum(widths) + 2 * (len(widths) - 1) - screen, 0)
            widths[index] = max(widths[index] - excess, min(widths[index], _NARROWEST_CLIP))

    def fit(cell: str, column: Column, width: int) -> str:
        if cell_len(cell) > width:
            return set_cell_size(cell, width - 1) + "…"
        padding = " " * (width - cell_len(cell))
        return padding + cell if column.shown_as in ("number", "bytes") else cell + padding

    heading, *body = ("  ".join(map(fit, cells, across, widths)).rstrip() for cells in grid)
    lines = [heading, "  ".join("─" * width for width in widths)]
    for row, line in zip(rows, body, strict=True):
        lines.append(line)
        lines += [textwrap.indent(text, "    ") for column in columns if column.below and (text := column.text(row))]
    return "\n".join(lines)


class TableView(View):
    """A DataFrame under a heading. Only the first `max_rows` are drawn; `.frame` has them all."""

    def __init__(
        self,
        frame: pandas.DataFrame,
        *,
        title: str = "",
        columns: Sequence[Column] | None = None,
        emulated: bool = False,
        counts: Mapping[str, int] | None = None,
        notices: Sequence[str] = (),
        empty: str = "Nothing to show.",
        max_rows: int | None = 100,
    ) -> None:
        self.frame = frame
        self.title = title
        self.columns = columns or [Column(str(name)) for name in frame.columns]
        self.emulated = emulated
        self.counts = counts or {}
        self.notices = notices
        self.empty = empty
        self.max_rows = max_rows

    def summary(self) -> Html:
        return parts.counts(self.counts)

    def summary_text(self) -> str:
        return ", ".join(f"{number:,} {word}" for word, number in self.counts.items() if number)

    def drawn(self) -> pandas.DataFrame:
        """The rows in the order in which they are shown."""
        return self.frame

    def row_class(self, row: Row) -> str | None:
        """A subclass returns a tone's class, such as `npu-warn`, to make a row stand out."""
        return None

    def body(self) -> Html:
        rows = records(self.drawn().iloc[: self.max_rows])
        table = table_html(rows, self.columns, self.row_class) if rows else tag("p", self.empty, class_="npu-empty")
        rest = tag("p", rest_text, class_="npu-quiet") if (rest_text := self._rest(len(rows))) else None
        return join(map(parts.notice, self.notices), table, rest)

    def body_text(self) -> str:
        rows = records(self.drawn().iloc[: self.max_rows])
        table = table_text(rows, self.columns) if rows else self.empty
        return "\n".join(filter(None, (*self.notices, table, self._rest(len(rows)))))

    def _rest(self, shown: int) -> str:
        more = len(self.frame) - shown
        return f"… and {parts.plural(more, 'more row')}, all in .frame" if more else ""
