"""The device selector."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets

from npu_notebook.ui.controls import button, row
from npu_notebook.ui.devices.cards import card, label
from npu_notebook.ui.markup import printable

if TYPE_CHECKING:
    from npu_notebook.ui.devices.view import DevicesView


class DeviceChooser(ipywidgets.VBox):
    def __init__(self, view: DevicesView, read_again: Callable[[], DevicesView]) -> None:
        self.top, self.card = ipywidgets.HTML(), ipywidgets.HTML()
        self.choice = ipywidgets.Dropdown(_dom_classes=["npu-device"])
        self.refresh = button("Refresh", lambda: self._follow(read_again()))
        self._follow(view)
        self.choice.observe(self._show, "value")
        super().__init__([self.top, row(self.choice, self.refresh), self.card])

    def _follow(self, view: DevicesView) -> None:
        """The chip and the number of devices may have changed too."""
        self.view, chosen = view, self.choice.value or 0
        self.top.value = view.heading()
        self.choice.options = [(printable(label(each)), index) for index, each in enumerate(view.rows)]
        if view.rows:
            self.choice.value = chosen if chosen < len(view.rows) else 0
        self._show()

    def _show(self, change: Any = None) -> None:
        self.card.value = card(self.view.rows[self.choice.value or 0]) if self.view.rows else self.view.body()
