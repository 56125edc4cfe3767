"""`%%npu_trace`, and what is said after each cell about the calls that it made."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from IPython.core.magic import cell_magic, magics_class
from IPython.display import display

from npu_notebook.calllog.log import Call, call_log
from npu_notebook.ui.calls.view import full_log_notice, were_emulated
from npu_notebook.ui.cell import shown_source
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.trace.view import QuietLine, TraceView, news

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult


@magics_class
class TraceMagics(NpuMagics):
    show_after_each_cell = False
    """The switch behind `%npu_transfer on --show`."""

    def attach(self) -> None:
        self.forget()
        self.listen("post_run_cell", self._after_cell)

    def forget(self) -> None:
        """Start afresh from the log as it is now."""
        self._mark = call_log().mark()
        self._dropped = call_log().dropped
        self._last: dict[Call, int] = {}
        self._mentioned: set[tuple[str, ...]] = set()
        self._traced = False

    def last_calls(self) -> list[Call]:
        """The calls of the last cell that made any, which may be the running one."""
        return call_log().since(self._mark) or [replace(call, count=count) for call, count in self._last.items()]

    @cell_magic
    @arguments()
    def npu_trace(self, args: Namespace, cell: str) -> Any:
        """Run the cell, and show its intercepted calls beside its source.

        The cell gives the same value and the same errors as it does without the magic.
        `%npu_transfer on --show` does this after every cell.

        Example::

            %%npu_trace
            model = Net().cuda()
            loss = model(batch.to("cuda:0")).mean()
        """
        body = self.body(cell)
        log = call_log()
        mark, dropped = log.mark(), log.dropped
        try:
            return body.run()
        finally:
            self._traced = True
            display(TraceView(log.since(mark), body.source, body.number, max(log.dropped - dropped, 0)))

    def _after_cell(self, result: ExecutionResult | None) -> None:
        log = call_log()
        before, self._mark = self._mark, log.mark()
        dropped_before, self._dropped = self._dropped, log.dropped
        traced, self._traced = self._traced, False
        made = {call: more for call, count in self._mark.items() if (more := count - before.get(call, 0))}
        self._last = made or self._last
        new = [call for call in made if call.status in ("approximate", "unsupported") and self._is_new(call)]
        if traced or result is None:
            return
        if made and self.show_after_each_cell:
            raw = getattr(result.info, "raw_cell", None) or ""
            source = shown_source(raw, self.shell.input_transformer_manager.transform_cell(raw))
            display(TraceView(self.last_calls(), source, result.execution_count, log.dropped - dropped_before))
            return
        messages = [news(new, were_emulated(new))] if new else []
        messages += [full_log_notice(log.dropped)] if log.dropped and not dropped_before else []
        if messages:
            display(QuietLine(" ".join(messages)))

    def _is_new(self, call: Call) -> bool:
        """Judged without the cell's number, so that running a cell again says nothing again."""
        key = (call.api, call.status, call.file, call.source)
        known = key in self._mentioned
        self._mentioned.add(key)
        return not known
