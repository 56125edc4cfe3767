"""The devices' properties and memory."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from npu_notebook.backend import Backend
from npu_notebook.backends.choose import preview
from npu_notebook.diagnostics.devices import describe, to_frame
from npu_notebook.ui import parts
from npu_notebook.ui.devices.cards import card, label, properties, row_memory
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.tables import Row
from npu_notebook.ui.view import View

if TYPE_CHECKING:
    import pandas

NO_DEVICE = "No device is visible. Check ASCEND_RT_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES."


class DevicesView(View):
    title = "Devices"
    styles = ("devices/style",)

    def __init__(self, backend: Backend | None = None) -> None:
        self._read(backend or preview())

    def refresh(self) -> None:
        self._read(preview())
        self.update_snapshot()

    def _read(self, backend: Backend) -> None:
        self.rows = describe(backend)
        vars(self).pop("frame", None)
        self.backend = backend.name
        self.emulated = backend.emulated

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return to_frame(self.rows)

    def summary_text(self) -> str:
        return f"{parts.plural(len(self.rows), 'device')}, {self.backend} backend"

    def body(self) -> Html:
        if not self.rows:
            return tag("p", NO_DEVICE, class_="npu-empty")
        return join(
            card(row) if index == 0 else tag("details", tag("summary", label(row)), card(row))
            for index, row in enumerate(self.rows)
        )

    def body_text(self) -> str:
        def block(row: Row) -> str:
            lines = (f"  {name:<33}{text}" for name, text in properties(row))
            return "\n".join([f"{label(row)}: {row_memory(row)}", *lines])

        return "\n".join(map(block, self.rows)) or NO_DEVICE
