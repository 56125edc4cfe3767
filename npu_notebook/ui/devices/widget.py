"""The device selector."""

from __future__ import annotations

from typing import Any

import ipywidgets

from npu_notebook.ui.controls import button, row
from npu_notebook.ui.devices.cards import card, label
from npu_notebook.ui.devices.view import DevicesView
from npu_notebook.ui.markup import printable


class DeviceChooser(ipywidgets.VBox):
    def __init__(self, view: DevicesView) -> None:
        self.view = view
        self.top, self.card = ipywidgets.HTML(), ipywidgets.HTML()
        self.choice = ipywidgets.Dropdown(_dom_classes=["npu-device"])
        self.refresh = button("Refresh", self._refresh)
        self._follow()
        self.choice.observe(self._show, "value")
        super().__init__([self.top, row(self.choice, self.refresh), self.card])

    def _refresh(self) -> None:
        self.view.refresh()
        self._follow()

    def _follow(self) -> None:
        """The chip and the number of devices may have changed too."""
        view, chosen = self.view, self.choice.value or 0
        self.top.value = view.heading()
        self.choice.options = [(printable(label(each)), index) for index, each in enumerate(view.rows)]
        if view.rows:
            self.choice.value = chosen if chosen < len(view.rows) else 0
        self._show()

    def _show(self, change: Any = None) -> None:
        self.card.value = card(self.view.rows[self.choice.value or 0]) if self.view.rows else self.view.body()


class DevicesWithChooser(DevicesView):
    def widget(self) -> ipywidgets.DOMWidget | None:
        return DeviceChooser(self) if self.rows else None
