"""Calls as a table, in which a row can open to show its source, its stack and its rule."""

from collections.abc import Sequence
from typing import Any

from npu_notebook.calllog.log import COLUMNS, Call, Step
from npu_notebook.catalog.rules import MEANINGS
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.source import Note, source_html
from npu_notebook.ui.tables import (
    CHANGE,
    NOTE,
    SOURCE,
    WHERE,
    Column,
    framed,
    row_below,
    shorten,
    table_html,
    table_text,
)
from npu_notebook.ui.wrapping import breakable

MAX_STACK_FRAMES = 24
_LINE_CHARACTERS = 160
NO_MATCH = "No row matches. Remove a filter, or search for fewer words."


def columns_for(calls: Sequence[Call]) -> list[Column]:
    rank = [Column("rank")] if any(call.rank is not None for call in calls) else []
    return [Column("status"), WHERE, SOURCE, Column("api"), Column("argument"), CHANGE, Column("count"), *rank]


def as_row(call: Call) -> dict[str, Any]:
    return {name: getattr(call, name) for name in COLUMNS} | {"source": shorten(call.source, _LINE_CHARACTERS)}


def calls_html(calls: Sequence[Call]) -> Html:
    """With the notes in view and nothing hidden, since GitHub drops the styles that would hide it."""
    return table_html(map(as_row, calls), [*columns_for(calls), NOTE])


def brief_lines(calls: Sequence[Call], budget: int) -> list[Html]:
    """A short line for each of the first calls, as many as fit in `budget` bytes."""
    lines = []
    for call in calls:
        row = as_row(call)
        where = WHERE.text(row) + ("" if call.rank is None else f", rank {call.rank}")
        fields = (call.status, where, call.api, CHANGE.text(row), f"×{call.count:,}", shorten(call.source, 80))
        line = join("  ".join(filter(None, fields)), "\n")
        budget -= len(line.encode())
        if budget < 0:
            break
        lines.append(line)
    return lines


def calls_text(calls: Sequence[Call]) -> str:
    return table_text(map(as_row, calls), [*columns_for(calls), NOTE])


def openable_calls_html(calls: Sequence[Call]) -> Html:
    """A click on a row opens it, by HTML and CSS alone: that also works while the kernel is busy, and in a file."""
    opener = tag("details", tag("summary", aria_label="Details"), class_="npu-opener")
    columns = [Column("", html=lambda row: opener), *columns_for(calls)]

    def lines(call: Call) -> Html:
        row = as_row(call)
        cells = (tag("td", column.markup(row), class_=column.classes) for column in columns)
        return tag(
            "tbody",
            tag("tr", cells, class_="npu-call", title=call.source or None),  # the opener covers the cells' own
            row_below(_details(call), columns, "npu-details"),
            data_status=call.status,
        )

    return framed(list(map(lines, calls)), columns)


def _details(call: Call) -> Html:
    from npu_notebook.catalog.rules import rule_for

    rule = rule_for(call.api)
    tone = parts.TONES.get(call.status, "muted")
    explanation = call.note or (rule.note if rule and rule.status == call.status else "")
    advice = [" On plain torch_npu, write ", parts.code(rule.target), "."] if rule and rule.target else None
    context = [(number, shorten(code, _LINE_CHARACTERS)) for number, code in call.context or [(call.line, call.source)]]
    return join(
        parts.notice(shorten(explanation, 1_000) or MEANINGS[call.status], advice, tone=tone),
        source_html(context, {call.line: [Note("", tone)]}),
        _stack(call.stack) if len(call.stack) > 1 else None,
    )


def _stack(stack: Sequence[Step]) -> Html:
    def item(step: Step) -> Html:
        path = step.file.replace("\\", "/").rpartition("-packages/")[2]
        where = f"{shorten(parts.short_path(path), _LINE_CHARACTERS)}:{step.line} in {step.function}"
        return tag("li", tag("span", breakable(where)), " ", parts.code(shorten(step.source, 100)))

    half, folded = MAX_STACK_FRAMES // 2, len(stack) - MAX_STACK_FRAMES
    items = list(map(item, stack if folded <= 0 else [*stack[:half], *stack[-half:]]))
    if folded > 0:
        items.insert(half, tag("li", tag("span", f"⋮ {parts.plural(folded, 'more frame')}")))
    return join(parts.section("Stack, from your line down"), tag("ul", items, class_="npu-stack"))
