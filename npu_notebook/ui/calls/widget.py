"""The call explorer. The rows stay in the kernel, and the browser gets one page at a time."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable
from typing import Any

import ipywidgets

from npu_notebook.calllog.query import ORDERS, CallQuery
from npu_notebook.ui import parts
from npu_notebook.ui.calls.rows import NO_MATCH, openable_calls_html
from npu_notebook.ui.calls.view import CallsView
from npu_notebook.ui.controls import button, row
from npu_notebook.ui.markup import join, printable, tag
from npu_notebook.ui.view import heading, stylesheet

PAGE_ROWS = 15
MAX_CHOICES = 200
_ALL = ""
"""Not None, for which a dropdown shows nothing."""


class Explorer(ipywidgets.VBox):
    def __init__(self, view: CallsView) -> None:
        self.calls = view.calls
        self.matching = view.ordered
        self.page = 0

        self.statuses = {
            status: ipywidgets.ToggleButton(
                description=f"{number:,} {status}",
                tooltip=f"Show only the {status} rows",
                _dom_classes=["npu-chip", f"npu-{parts.TONES.get(status, 'muted')}"],
            )
            for status, number in view.counts.items()
        }
        self.search = ipywidgets.Text(placeholder="Search source, API, device or note", _dom_classes=["npu-search"])
        self.api = _choice("All APIs", "{}", map(operator.attrgetter("api"), self.calls), "npu-api")
        self.cell = _choice("All cells", "cell {}", map(operator.attrgetter("cell"), self.calls), "npu-cell")
        self.order = ipywidgets.Dropdown(
            options=[(f"Sort by {name}", name) for name in ORDERS], value=view.query.order, _dom_classes=["npu-order"]
        )
        self.reverse = ipywidgets.ToggleButton(view.query.reverse, description="⇅", tooltip="Reverse the order")
        self.table = ipywidgets.HTML()
        self.position = ipywidgets.HTML(_dom_classes=["npu-grow"])
        self.previous = button("‹ Previous", lambda: self.show(self.page - 1))
        self.next = button("Next ›", lambda: self.show(self.page + 1))

        controls = [self.search, self.api, self.cell, self.order, self.reverse]
        for control in (*controls, *self.statuses.values()):
            control.observe(self._filter, "value")
        chosen = f"Only the rows for {view.query.flags} are here. For all rows, run %npu_calls with no filter."
        top = join(
            stylesheet("styles/source", "calls/style"),
            heading(view.title, view.extent, view.emulated),
            view.notice(),
            parts.notice(chosen) if view.query.filters else None,
        )
        footer = row(self.position, self.previous, self.next)
        super().__init__([ipywidgets.HTML(top), row(*self.statuses.values(), *controls), self.table, footer])
        self.show(0)

    def show(self, page: int) -> None:
        last = max(len(self.matching) - 1, 0) // PAGE_ROWS
        self.page = min(max(page, 0), last)
        start = self.page * PAGE_ROWS
        calls = self.matching[start : start + PAGE_ROWS]
        self.table.value = openable_calls_html(calls) if calls else tag("p", NO_MATCH, class_="npu-empty")
        position = f"Rows {start + 1:,}–{start + len(calls):,} of {len(self.matching):,}. Click a row for its details."
        self.position.value = parts.muted(position) if calls else ""
        self.previous.disabled, self.next.disabled = self.page == 0, self.page == last
        self.previous.layout.display = self.next.layout.display = None if last else "none"

    def _filter(self, change: Any) -> None:
        api = self.api.value
        self.matching = CallQuery(
            statuses=tuple(status for status, chip in self.statuses.items() if chip.value),
            cells=() if self.cell.value == _ALL else (self.cell.value,),
            search=self.search.value,
            order=self.order.value,
            reverse=self.reverse.value,
        ).apply(self.calls if api == _ALL else [call for call in self.calls if call.api == api])
        self.show(0)


def _choice(everything: str, label: str, values: Iterable[Any], name: str) -> ipywidgets.Dropdown:
    """The commonest values, since every option is saved with the notebook. The magic's flags reach the others."""
    common = sorted(value for value, _ in Counter(values).most_common(MAX_CHOICES) if value is not None)
    options = [(everything, _ALL), *((printable(label.format(value)), value) for value in common)]
    return ipywidgets.Dropdown(options=options, index=0, _dom_classes=[name])


class CallsWithExplorer(CallsView):
    def widget(self) -> ipywidgets.DOMWidget | None:
        return Explorer(self) if self.calls else None
