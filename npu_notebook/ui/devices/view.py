"""The devices' properties and memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npu_notebook.backends.choose import preview
from npu_notebook.backends.protocol import Backend
from npu_notebook.diagnostics.devices import describe
from npu_notebook.ui import parts
from npu_notebook.ui.devices.cards import card, label, properties, row_memory
from npu_notebook.ui.formats import records
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.tables import Row
from npu_notebook.ui.view import View

if TYPE_CHECKING:
    import ipywidgets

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
        self.frame = describe(backend)
        self.rows = records(self.frame)
        self.backend = backend.name
        self.emulated = backend.emulated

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

    def widget(self) -> ipywidgets.DOMWidget | None:
        from npu_notebook.ui.devices.widget import DeviceChooser

        return DeviceChooser(self) if self.rows else None
