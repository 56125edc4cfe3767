"""One cell's calls beside its source, and the quiet line under a cell that hit something new."""

from collections import defaultdict
from collections.abc import Sequence

from npu_notebook.calllog.log import Call
from npu_notebook.state import state
from npu_notebook.ui import parts
from npu_notebook.ui.calls.rows import as_row, calls_html, calls_text
from npu_notebook.ui.calls.view import STATIC_ROWS, TRANSFER_IS_OFF, CallsView, full_log_notice
from npu_notebook.ui.markup import Html, join, printable, tag
from npu_notebook.ui.source import Note, numbered, source_html, source_text
from npu_notebook.ui.tables import CHANGE, shorten
from npu_notebook.ui.wrapping import breakable

_NOTES_PER_LINE = 6
_NAMED_APIS = 3
_NO_CALL = (
    "This cell made no CUDA call. %npu_calls shows the calls of earlier cells, "
    "and %%npu_profile shows the operators that a cell runs."
)


class TraceView(CallsView):
    styles = ("styles/source",)

    def __init__(self, calls: Sequence[Call], source: str, cell: int | None, dropped: int = 0) -> None:
        super().__init__(calls, dropped=dropped)
        self.title = "Calls of this cell"
        self.lines = numbered(source)
        here: dict[int, list[Call]] = defaultdict(list)
        self.elsewhere: list[Call] = []
        for call in self.ordered:
            # The text decides too: under a magic such as %%time, a cell's lines have other numbers.
            code = self.lines[call.line - 1][1] if 0 < call.line <= len(self.lines) else None
            same = code is not None and call.source.strip()[:40].partition("\n")[0] in code
            (here[call.line] if same and call.cell == cell and not call.file else self.elsewhere).append(call)
        self.notes = {line: _notes(found) for line, found in here.items()}

    def body(self) -> Html:
        if not self.calls:
            return super().body()
        others = (
            parts.section("In code that the cell called"),
            calls_html(self.elsewhere[:STATIC_ROWS]),
        )
        rest = tag("p", self._more(), class_="npu-quiet") if self._more() else None
        return join(self.notice(), source_html(self.lines, self.notes), others if self.elsewhere else None, rest)

    def body_text(self) -> str:
        if not self.calls:
            return super().body_text()
        text = [full_log_notice(self.dropped) if self.dropped else "", source_text(self.lines, self.notes)]
        if self.elsewhere:
            text += ["\nIn code that the cell called:", calls_text(self.elsewhere[:STATIC_ROWS]), self._more()]
        return "\n".join(filter(None, text))

    def _rest(self, shown: int) -> str:
        return _NO_CALL if state.translating else TRANSFER_IS_OFF

    def _more(self) -> str:
        more = len(self.elsewhere) - STATIC_ROWS
        return f"… and {parts.plural(more, 'more row')}: see %npu_calls --last" if more > 0 else ""


def _notes(calls: Sequence[Call]) -> list[Note]:
    notes = [_note(call) for call in calls[:_NOTES_PER_LINE]]
    more = len(calls) - len(notes)
    return [*notes, Note(f"… and {more:,} more: see %npu_calls --last", "muted")] if more else notes


def _note(call: Call) -> Note:
    row = as_row(call)
    count = f"×{call.count:,}" if call.count > 1 else ""
    rank = "" if call.rank is None else f"rank {call.rank}"
    times = f"{count} {rank}".strip()
    reason = shorten(call.note, 500)
    text = "  ".join(filter(None, (call.status, call.api, CHANGE.text(row), times, reason)))
    pieces = (parts.badge(call.status), parts.code(call.api), CHANGE.markup(row), times and parts.muted(times))
    html = join(
        tag("div", parts.separated(*pieces), class_="npu-note"), parts.muted(breakable(reason)) if reason else None
    )
    return Note(text, parts.TONES.get(call.status, "muted"), html)


class QuietLine:
    """One line in the theme's faint colour. It carries no stylesheet, because many cells may have one."""

    def __init__(self, message: str) -> None:
        self.message = printable(f"npu_notebook: {message}")

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        return str(tag("div", self.message, class_="tex2jax_ignore mathjax_ignore", style="font-size:12px;opacity:.7"))


def news(calls: Sequence[Call], emulated: bool) -> str:
    """`torch.cuda.get_device_capability is approximate. See %npu_calls --last.`"""
    clauses = []
    for status in ("unsupported", "approximate"):
        apis = list(dict.fromkeys(call.api for call in calls if call.status == status))
        more = f" and {len(apis) - _NAMED_APIS:,} more" if len(apis) > _NAMED_APIS else ""
        if apis:
            clauses.append(f"{', '.join(apis[:_NAMED_APIS])}{more} {'is' if len(apis) == 1 else 'are'} {status}")
    where = "Ascend (emulated)" if emulated else "Ascend"
    return f"{'; '.join(clauses)} on {where}. %npu_calls --last says why."
