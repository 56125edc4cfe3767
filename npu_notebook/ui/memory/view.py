"""Whether a run fits: a chart, what is alive at the peak, and what would help."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.memory.usage import Usage
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.memory import chart
from npu_notebook.ui.tables import SOURCE, Column, Row, shorten, table_html, table_text
from npu_notebook.ui.view import View

if TYPE_CHECKING:
    import pandas

_ROWS, _GUESSES = 8, 3
_NO_TENSOR = (
    "No tensor was on an NPU, so there is nothing to measure. Check that the transfer or the emulator is on, "
    "and that the model and its inputs were moved to the device. %npu_tensors shows where they are."
)
_LOWER_BOUND = (
    "This is a lower bound. The temporary memory inside operators, and the memory of CANN and HCCL, are not counted."
)
_NEXT_STEP = (
    "This step fits, but the next one starts with the optimizer's state, and needs up to {}. "
    "Run two steps for a verdict."
)
_ON_CHIP = "This is a lower bound: only torch_npu's caching allocator is counted, not CANN, HCCL or other processes."


def _where(row: Row) -> str:
    """The end of a long path says most."""
    text = parts.place(row["cell"], row["file"], row["line"])
    return text if len(text) <= 28 else "…" + text[-27:]


def _file_name(row: Row) -> str:
    return row["library"].rpartition("/")[2]


def _source(row: Row) -> str:
    return row["source"] + (f"  ← {_file_name(row)}" if row["library"] else "")


def _source_html(row: Row) -> Html:
    library = tag("div", _file_name(row), class_="npu-quiet", title=row["library"]) if row["library"] else None
    return join(SOURCE.markup(row), library)


_ALIVE = (
    Column("kind", html=lambda row: tag("span", row["kind"], class_=f"npu-kind npu-{row['kind']}")),
    Column("where", value=_where),
    Column("source", value=_source, html=_source_html, clip=True, moves=True),
    Column("count"),
    Column("bytes"),
)
_SAVINGS = (Column("change", value=lambda row: row["name"]), Column("saves up to", "bytes", lambda row: row["bytes"]))
_DEVICES = (Column("device"), Column("rank"), *(Column(name, "bytes") for name in ("peak", "reserved")), Column("fits"))


class MemoryView(View):
    title = "Memory"
    styles = ("memory/style",)

    def __init__(self, result: MemoryResult) -> None:
        self.result, self.usage = result, result.fullest
        self.emulated = any(usage.emulated for usage in result.usages)
        self.shapes_only = any(usage.shapes_only for usage in result.usages)

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return self.result.frame

    def saved(self, form: str) -> str | None:
        return self.result.to_json() if form == "json" else None

    def summary(self) -> Html:
        word, tone = _verdict(self.result)
        return parts.separated(parts.badge(word, tone), self._figures())

    def summary_text(self) -> str:
        return ", ".join(filter(None, (_verdict(self.result)[0], self._figures())))

    def body(self) -> Html:
        notices = [parts.notice(text, tone=tone) for text, tone in self._notices()]
        if self.usage is None:
            return join(notices)
        return join(
            notices,
            chart.timeline(self.usage) if len(self.usage.timeline) > 1 else None,
            parts.section("In memory at the peak"),
            chart.kinds(self.usage),
            (_section(title, table_html(rows, columns)) for title, rows, columns in self._tables()),
            tag("p", self._about(), class_="npu-quiet"),
        )

    def body_text(self) -> str:
        lines = [text for text, _ in self._notices()]
        if self.usage is not None:
            kinds = ", ".join(f"{kind} {parts.size(size)}" for kind, size in self.usage.by_kind.items() if size)
            lines.append(f"In memory at the peak: {kinds or 'nothing'}")
            for title, rows, columns in self._tables():
                lines += [title, table_text(rows, columns)]
            lines.append(self._about())
        return "\n".join(filter(None, lines))

    def _figures(self) -> str:
        if (usage := self.usage) is None:
            return ""
        device = usage.device if usage.rank is None else f"{usage.device} of rank {usage.rank}"
        return f"peak {parts.size(usage.peak)} of {parts.size(usage.capacity)} on {device} ({usage.chip})"

    def _tables(self) -> Iterator[tuple[str, list[dict[str, Any]], tuple[Column, ...]]]:
        if self.usage and self.usage.alive:
            yield "", [asdict(row) for row in self.usage.alive[:_ROWS]], _ALIVE
        if (self.result.fits is False or self.result.nearly_full) and self.result.savings:
            rows = [asdict(saving) for saving in self.result.savings]
            yield "What would help most", rows, (*_SAVINGS, Column("how"))
        if len(self.result.usages) > 1:
            words = {True: "yes", False: "no", None: "not known"}
            yield "Each device", [{**vars(each), "fits": words[each.fits]} for each in self.result.usages], _DEVICES

    def _notices(self) -> Iterator[tuple[str, parts.Tone]]:
        result = self.result
        if self.usage is None:
            yield _NO_TENSOR, "warn"
        elif result.fits is False:
            yield _shortfall(self.usage, result.chips), "bad"
            if self.usage.left_over_bytes > 0.02 * self.usage.peak:
                yield _left_over(self.usage), "info"
        elif later := next((each for each in result.usages if each.next_peak > each.capacity), None):
            yield _NEXT_STEP.format(parts.size(later.next_peak)), "warn"
        elif result.fits is None:
            yield "The record ends before the program finished, so its true peak may be higher.", "warn"
        if result.nearly_full:
            yield "The peak is within 10% of the capacity. The memory that is not counted may use the rest.", "warn"
        for each in self.usage.fusable if self.usage else ():
            yield f"{parts.place(*each.place)}: {each.advice.replace('`', '')}", "info"
        if result.guesses:
            places = list(dict.fromkeys(parts.place(each.cell, each.file, each.line) for each in result.guesses))
            named = shorten("; ".join(places[:_GUESSES]), 200) + ("; …" if len(places) > _GUESSES else "")
            text = f"Shapes only: values that were never computed were used at {named}."
            yield f"{text} With real values the program may behave differently. The call log lists each use.", "info"

    def _about(self) -> str:
        more = len(self.usage.alive) - _ROWS if self.usage else 0
        rest = f"{parts.plural(more, 'more row')} in .frame. " if more > 0 else ""
        return rest + (_LOWER_BOUND if self.emulated else _ON_CHIP)


def _section(title: str, content: Html) -> Html:
    return join(parts.section(title) if title else None, content)


def _verdict(result: MemoryResult) -> tuple[str, parts.Tone]:
    if result.fits is None:
        return "not known", "warn"
    if not result.fits:
        return "does not fit", "bad"
    return ("may not fit", "warn") if result.nearly_full else ("fits", "good")


def _shortfall(usage: Usage, chips: tuple[str, ...]) -> str:
    if usage.refused is not None:
        return (
            f"The device ran out of memory when {parts.size(usage.refused)} more was requested. To see all the memory "
            "that it needs, by line, run this under %%npu_memory on the emulator, with --shapes-only for a large "
            "model."
        )
    text = (
        f"It needs {parts.size(usage.needed)} including the allocator's unused gaps, which is "
        f"{parts.size(usage.shortfall)} too much."
    )
    if not usage.finished:
        return f"{text} The program stopped early, so it may need more."
    return f"{text} It would fit on {', '.join(chips)}." if chips else f"{text} No known chip has that much."


def _left_over(usage: Usage) -> str:
    names = shorten(", ".join(usage.left_over), 200)
    text = f"{parts.size(usage.left_over_bytes)} of the peak is left over from earlier cells, in {names}."
    is_enough = usage.finished and usage.refused is None and usage.needed - usage.left_over_bytes <= usage.capacity
    return f"{text} {'Freeing that is enough' if is_enough else 'Free that first'}: del {names}"
