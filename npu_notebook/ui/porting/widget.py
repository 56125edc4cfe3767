"""Accept or skip each edit of a port, then write it."""

from __future__ import annotations

import functools
import os
from typing import Any

import ipywidgets

from npu_notebook.errors import InputError
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.ui import parts
from npu_notebook.ui.controls import button, row
from npu_notebook.ui.markup import join
from npu_notebook.ui.porting.port_view import PortView
from npu_notebook.ui.tables import shorten

PAGE_EDITS = 12
_CHANGED = "You changed your choice after the copies were written. Write again to update them."


class Review(ipywidgets.VBox):
    def __init__(self, view: PortView) -> None:
        self.view = view
        self.edits = [finding for finding in view.port.findings if finding.edits]
        self.start = 0
        self._last_request: object = None
        self._has_written = self._is_final = False
        self.top, self.diff, self.message = (ipywidgets.HTML() for _ in range(3))
        self.choices = ipywidgets.VBox()
        paging = [button("‹ Previous", lambda: self._turn(-1)), button("Next ›", lambda: self._turn(1))]
        self.out = ipywidgets.Text("ported" if view.port.paths else "ported.ipynb", _dom_classes=["npu-search"])
        saving = [button("Write copies to", lambda: self._save(self.out.value)), self.out]
        saving += [button("Edit in place", lambda: self._save(None))] if view.port.paths else []
        pages = [row(*paging)] if len(self.edits) > PAGE_EDITS else []
        remaining = ipywidgets.HTML(view.findings_html() or "")
        edits = [self.choices, *pages, self.diff]
        shown = [remaining, *edits] if view.is_of_a_folder else [*edits, remaining]
        self._saving = saving
        super().__init__([self.top, *shown, row(*saving), self.message])
        self._turn(0)
        self._draw()

    def _turn(self, pages: int) -> None:
        start = self.start + pages * PAGE_EDITS
        self.start = start if 0 <= start < len(self.edits) else self.start
        self.choices.children = [self._choice(finding) for finding in self.edits[self.start : self.start + PAGE_EDITS]]

    def _choice(self, finding: ScanFinding) -> ipywidgets.HBox:
        box = ipywidgets.Checkbox(finding not in self.view.port.skipped, indent=False, layout={"width": "24px"})
        box.disabled = self._is_final
        box.observe(functools.partial(self._decide, finding), "value")
        change = parts.change(shorten(finding.before, 60), shorten(finding.after, 60) or "(removed)")
        place = parts.muted(parts.brief_place(parts.place(finding.cell, finding.file, finding.line)))
        return ipywidgets.HBox([box, ipywidgets.HTML(join(change, " ", place))], _dom_classes=["npu-edit"])

    def _decide(self, finding: ScanFinding, change: Any) -> None:
        skipped = self.view.port.skipped
        self.view.port = self.view.port.without(skipped - {finding} if change["new"] else skipped | {finding})
        self._draw()
        if self._has_written:  # the saved notebook goes on showing what is in the files
            self._last_request = None
            self.message.value = parts.notice(_CHANGED, tone="warn")
        else:
            self.view.update_snapshot()

    def _draw(self) -> None:
        self.top.value, self.diff.value = self.view.heading(), self.view.diff_html()

    def _save(self, out: str | None) -> None:
        request, written = (out, self.view.port.skipped), self.view.port.written
        if request == self._last_request and all(map(os.path.exists, written)):
            return  # a double click: the message about the first click is still true
        self._last_request = None
        try:
            if out is not None and not out.strip():
                raise InputError("Name a folder for the copies.")
            self.view.port = self.view.port.save(out)
            self.message.value = parts.notice(self.view.outcome(), tone="good")
            self._last_request, self._has_written = request, True
            self.view.update_snapshot()
            if out is None:
                self._finish()
        except InputError as error:
            self.message.value = parts.notice(str(error), tone="bad")

    def _finish(self) -> None:
        """The edits were made for files that have now changed, so no other choice can be written."""
        self._is_final = True
        for control in self._saving:
            control.disabled = True
        self._turn(0)


class PortWithReview(PortView):
    def widget(self) -> ipywidgets.DOMWidget | None:
        return Review(self) if self.port.changes and not self.port.written else None
