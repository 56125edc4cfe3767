"""The view of the call log: a first page as a table, all of it in the explorer."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from npu_notebook.calllog.log import Call, call_log, to_frame
from npu_notebook.calllog.query import CallQuery
from npu_notebook.calllog.report import CallReport
from npu_notebook.catalog.rules.rule import STATUSES
from npu_notebook.state import state
from npu_notebook.ui import parts
from npu_notebook.ui.calls.rows import NO_MATCH, brief_lines, calls_html, calls_text, openable_calls_html
from npu_notebook.ui.formats import to_csv
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.view import View, document, is_emulated, stylesheet

if TYPE_CHECKING:
    import pandas

STATIC_ROWS = 30
BRIEF_BYTES = 50_000
"""For the rows after those, which a saved notebook keeps as one short line each."""
OPENABLE_PAGE_ROWS = 2_000
NO_CALL_YET = "No call has been intercepted yet. Run a cell that uses CUDA, then look again."
TRANSFER_IS_OFF = "The transfer is off, so no call is recorded. Switch it on with %npu_transfer on."


def status_counts(calls: Iterable[Call]) -> dict[str, int]:
    """Rows by status, those that need attention first."""
    found = Counter(map(operator.attrgetter("status"), calls))
    return {status: found[status] for status in STATUSES if found[status]}


def full_log_notice(dropped: int) -> str:
    return (
        f"The call log reached its limit of {call_log().max_rows:,} rows, and {parts.plural(dropped, 'later call')} "
        "got no row. They were still translated. Use %npu_calls --clear to empty the log."
    )


def were_emulated(calls: Sequence[Call]) -> bool:
    """The cpu backend registers no device, so after `off` its rows are the only sign that it ran."""
    return is_emulated() or (bool(calls) and not (state.backend or state.registered))


class CallsView(View):
    title = "Intercepted calls"
    max_rows: int | None = STATIC_ROWS

    def __init__(
        self, calls: Sequence[Call], query: CallQuery | None = None, *, emulated: bool | None = None, dropped: int = 0
    ) -> None:
        self.query = query or CallQuery()
        self.total = len(calls)
        # The log's rows go on counting. The view keeps copies, so that it agrees with what it first showed.
        fields = operator.attrgetter(*(field.name for field in dataclasses.fields(Call)))
        in_time_order = dataclasses.replace(self.query, order="time", reverse=False).apply(calls)
        self.calls = list(itertools.starmap(Call, map(fields, in_time_order)))
        self.emulated = were_emulated(calls) if emulated is None else emulated
        self.dropped = dropped

    @functools.cached_property
    def ordered(self) -> list[Call]:
        return CallQuery(order=self.query.order, reverse=self.query.reverse).apply(self.calls)

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return to_frame(self.ordered)

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        return status_counts(self.calls)

    @functools.cached_property
    def extent(self) -> str:
        calls = parts.plural(sum(map(operator.attrgetter("count"), self.calls)), "call")
        some = f"{len(self.calls):,} of " if len(self.calls) < self.total else ""
        return f"{calls} in {some}{parts.plural(self.total, 'row')}" if self.total else ""

    def summary(self) -> Html:
        return parts.separated(self.extent, parts.counts(self.counts))

    def summary_text(self) -> str:
        counts = ", ".join(f"{number:,} {status}" for status, number in self.counts.items())
        return f"{self.extent} ({counts})" if counts else self.extent

    def notice(self) -> Html | None:
        return parts.notice(full_log_notice(self.dropped), tone="warn") if self.dropped else None

    def body(self) -> Html:
        first = self.ordered[: self.max_rows]
        brief = brief_lines(self.ordered[len(first) :], BRIEF_BYTES)
        label = f"{parts.plural(len(brief), 'more row')}, without notes"
        rest = self._rest(len(first) + len(brief))
        return join(
            self.notice(),
            calls_html(first) if first else None,
            tag("details", tag("summary", parts.muted(label)), tag("pre", brief)) if brief else None,
            tag("p", rest, class_="npu-quiet") if rest else None,
        )

    def body_text(self) -> str:
        first = self.ordered[: self.max_rows]
        notice = full_log_notice(self.dropped) if self.dropped else ""
        return "\n".join(filter(None, (notice, calls_text(first) if first else "", self._rest(len(first)))))

    def saved(self, form: str) -> str | None:
        if form == "json":
            return CallReport(self.calls, self.emulated, self.dropped).to_json()
        return to_csv(self.frame.assign(emulated=self.emulated)) if form == "csv" else None

    def page(self) -> str:
        """It has no script, so it is safe to open and survives a mail filter. The browser's Find is its search."""
        switches = (
            tag("label", tag("input", type="checkbox", checked=True, value=status), parts.badge(status))
            for status in self.counts
        )
        first, others = self.ordered[:OPENABLE_PAGE_ROWS], self.ordered[OPENABLE_PAGE_ROWS:]
        body = join(
            tag("div", "Show", switches, parts.muted("Click a row for its details."), class_="npu-switches"),
            openable_calls_html(first),
            [parts.section("The other rows, without details"), calls_html(others)] if others else None,
        )
        content = tag("div", self.heading(), self.notice(), body if first else self._rest(0), class_="npu-view")
        return document(self.title, stylesheet("styles/base", "styles/source", "calls/style"), content)

    def _rest(self, shown: int) -> str:
        if not self.total:
            return NO_CALL_YET if state.translating else TRANSFER_IS_OFF
        if not self.calls:
            return NO_MATCH
        if shown == len(self.calls):
            return ""
        return (
            f"This output leaves out {parts.plural(len(self.calls) - shown, 'more row')}. "
            "%npu_calls --save FILE writes every row, but only until the kernel is restarted."
        )
