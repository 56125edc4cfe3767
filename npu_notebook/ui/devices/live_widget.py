"""The cards that update while a cell runs."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import ipywidgets

from npu_notebook.ui.controls import row
from npu_notebook.ui.devices.presence import Presence
from npu_notebook.ui.markup import Html, join, tag

if TYPE_CHECKING:
    from npu_notebook.ui.devices.live import LiveView

# The least time between two updates of the static form: after a number has changed, and after only a chart has.
_NUMBERS_SECONDS = 0.5
_CHART_SECONDS = 5.0

_UPDATING = "Updating, also while a cell runs."
# Jupyter sends no update to the static form of an output that it has loaded from a file or pasted.
_UPDATING_UNSAVED = "Updating. To save new readings with the notebook, run this cell again."
_PAUSED = "Paused. The cards will go on when the running cell ends."
_STOPPING = "The cards will stop when the running cell ends."
_STOPPED = "Stopped. Run %npu_devices --live to start again."


class LiveCards(ipywidgets.VBox):
    """Samples while a browser shows it, until it is stopped."""

    def __init__(self, view: LiveView) -> None:
        self.view = view
        self.cards = ipywidgets.HTML(view.running_html())
        self.state = ipywidgets.HTML(_state(_UPDATING), _dom_classes=["npu-grow"])
        # A toggle looks pressed at once, while its message still waits behind a running cell.
        self.stop_button = ipywidgets.ToggleButton(description="Stop")
        self.stop_button.observe(lambda _: self.stop(), "value")
        self.presence = Presence(shown=self._resume, gone=self._pause)
        super().__init__([self.cards, row(self.state, self.stop_button), self.presence], _dom_classes=["npu-live"])
        self._saved_numbers, self._saved_cards, self._saved_at = view.body_text(), self.cards.value, time.monotonic()
        view.monitor.start(self._show)

    def stop(self) -> None:
        if self.stop_button.disabled:
            return
        self.stop_button.disabled = True
        self.stop_button.value = False
        self.view.monitor.stop()
        self.state.value = _state(_STOPPED)
        self._save()

    def close(self) -> None:
        self.stop()
        super().close()

    def _pause(self) -> None:
        """Not a stop, because a cell that was cut or deleted can come back."""
        if self.view.monitor.running:
            self.view.monitor.stop()
            self.state.value = _state(_PAUSED)

    def _resume(self) -> None:
        if self.stop_button.disabled:
            return
        self.state.value = _state(_UPDATING_UNSAVED if self.presence.is_copy else _UPDATING)
        if not self.view.monitor.running:
            self.view.monitor.start(self._show)

    def _show(self) -> None:
        self.cards.value = self.view.running_html()
        if self.cards.value == self._saved_cards:
            return
        seconds = _CHART_SECONDS if self.view.body_text() == self._saved_numbers else _NUMBERS_SECONDS
        if time.monotonic() - self._saved_at >= seconds:
            self._save()

    def _save(self) -> None:
        """The notebook can be saved at any moment, and it keeps only the static form."""
        self._saved_numbers, self._saved_cards = self.view.body_text(), self.cards.value
        self._saved_at = time.monotonic()
        self.view.update_snapshot()


def _state(text: str) -> Html:
    """The style sheet shows one of the two, since the kernel cannot speak while it is busy."""
    lines = {"npu-state": text, "npu-if-pressed": _STOPPING}
    return join(tag("span", line, class_=f"npu-quiet {name}") for name, line in lines.items())
