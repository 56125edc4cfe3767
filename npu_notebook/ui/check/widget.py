"""The verdict in a notebook, with a button that writes the port that was tested."""

from __future__ import annotations

import ipywidgets

from npu_notebook.errors import InputError
from npu_notebook.ui import parts
from npu_notebook.ui.check.view import CheckView
from npu_notebook.ui.controls import button, row
from npu_notebook.ui.markup import join


class Writer(ipywidgets.VBox):
    def __init__(self, view: CheckView) -> None:
        self.view = view
        self.out, self.message = ipywidgets.Text("ported", _dom_classes=["npu-search"]), ipywidgets.HTML()
        controls = row(button("Write the tested port to", self._write), self.out)
        super().__init__([ipywidgets.HTML(join(view.heading(), view.body())), controls, self.message])

    def _write(self) -> None:
        try:
            if not self.out.value.strip():
                raise InputError("Name a folder for the port.")
            self.view.result = self.view.result.save_port(self.out.value)
        except InputError as error:
            self.message.value = parts.notice(str(error), tone="bad")
        else:
            self.message.value = parts.notice(f"The port that was tested is in {self.out.value}.", tone="good")
            self.view.update_snapshot()


class CheckWithWriter(CheckView):
    def widget(self) -> ipywidgets.DOMWidget | None:
        return Writer(self) if self.result.tested and not self.result.written_to else None
