"""A card for each device, with its memory over the last minute."""

from __future__ import annotations

import time

import ipywidgets
from IPython import get_ipython

from npu_notebook.diagnostics.monitor import Monitor, Track
from npu_notebook.ui import parts
from npu_notebook.ui.controls import row
from npu_notebook.ui.devices.cards import memory_bar, memory_text
from npu_notebook.ui.devices.chart import chart
from npu_notebook.ui.devices.view import NO_DEVICE, DevicesView
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.view import heading

_MAX_PROCESSES = 8
# The least time between two updates of the static form: after a number has changed, and after only a chart has.
_NUMBERS_SECONDS = 0.5
_CHART_SECONDS = 5.0

_UPDATING = "Updating, also while a cell runs."
_STOPPING = "The cards will stop when the running cell ends."
_STOPPED = "Stopped. Run %npu_devices --live to start again."


class LiveView(DevicesView):
    """Sampling starts when the widget is made.

    The static forms hold the latest reading. They say "stopped", because they are seen only where the widget is not.
    """

    title = "Live devices"

    def __init__(self) -> None:
        super().__init__()
        self.monitor = Monitor()
        self.monitor.sample()
        self._cards: LiveCards | None = None

    def summary_text(self) -> str:
        return f"{self._devices()}, stopped"

    def heading(self) -> Html:
        return heading(self.title, self.summary(), self.monitor.emulated)

    def body(self) -> Html:
        note = f"These readings are from {self.monitor.sampled_at:%Y-%m-%d %H:%M:%S %Z}."
        return join(self._all_cards(), tag("p", parts.muted(note, " Run %npu_devices --live to start again.")))

    def body_text(self) -> str:
        lines = [self.monitor.problem]
        for track in self.monitor.tracks:
            lines.append(f"npu:{track.device.index}  {track.device.name}: {_memory(track)}")
            lines += [f"  {name}: {text}" for name, text in _readings(track)]
            lines += [f"  process {text}" for text in _processes(track)]
        return "\n".join(filter(None, lines)) or NO_DEVICE

    def running_html(self) -> Html:
        """What the widget shows."""
        return join(heading(self.title, self._devices(), self.monitor.emulated), self._all_cards())

    def update_snapshot(self) -> None:
        """Straight to the kernel's channel: the thread's `display` would end up in another cell's `%%capture`."""
        self.emulated = self.monitor.emulated
        for handle, name in self._snapshots:
            kernel = get_ipython().kernel
            content = {"data": self._snapshot(name), "metadata": {}, "transient": {"display_id": handle.display_id}}
            kernel.send_response(kernel.iopub_socket, "update_display_data", content)

    def widget(self) -> ipywidgets.DOMWidget:
        self._cards = self._cards or LiveCards(self)
        return self._cards

    def close(self) -> None:
        """Stop sampling. The cards stay as they last were."""
        if self._cards is not None:
            self._cards.stop()

    def _devices(self) -> str:
        return f"{parts.plural(len(self.monitor.tracks), 'device')}, {self.monitor.backend} backend"

    def _all_cards(self) -> Html:
        problem = parts.notice(self.monitor.problem, tone="warn") if self.monitor.problem else None
        if not self.monitor.tracks:
            return join(problem, tag("p", NO_DEVICE, class_="npu-empty"))
        return join(problem, tag("div", map(_card, self.monitor.tracks), class_="npu-cards"))


class LiveCards(ipywidgets.VBox):
    """Samples until it is stopped."""

    def __init__(self, view: LiveView) -> None:
        self.view = view
        self.cards = ipywidgets.HTML(view.running_html())
        self.state = ipywidgets.HTML(_state(_UPDATING), _dom_classes=["npu-grow"])
        # A toggle looks pressed at once, while its message still waits behind a running cell.
        self.stop_button = ipywidgets.ToggleButton(description="Stop", tooltip="Stop updating the cards")
        self.stop_button.observe(lambda _: self.stop(), "value")
        super().__init__([self.cards, row(self.state, self.stop_button)], _dom_classes=["npu-live"])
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


def _card(track: Track) -> Html:
    readings = (tag("div", parts.muted(name), " ", tag("b", text)) for name, text in _readings(track))
    return tag(
        "div",
        tag("div", tag("strong", f"npu:{track.device.index}  {track.device.name}"), class_="npu-card-top"),
        tag("div", _memory(track), class_="npu-quiet npu-memory"),
        memory_bar(track.memory.used, track.memory.total) if track.memory else None,
        chart(track) if track.history else None,
        tag("div", readings, class_="npu-readings") if track.chip else None,
        (tag("div", tag("code", text)) for text in _processes(track)),
        parts.BLANK_LINE,
        class_="npu-card",
    )


def _memory(track: Track) -> str:
    memory = track.memory
    return memory_text(
        memory.used if memory else None, memory.total if memory else track.device.total_memory, track.peak
    )


def _readings(track: Track) -> list[tuple[str, str]]:
    chip = track.chip
    if chip is None:
        return []
    figures = (
        ("AI cores", chip.utilisation, "%"),
        ("Power", chip.power, " W"),
        ("Temperature", chip.temperature, " °C"),
    )
    return [
        *((name, "n/a" if value is None else f"{value:g}{unit}") for name, value, unit in figures),
        ("Health", chip.health),
    ]


def _processes(track: Track) -> list[str]:
    processes = track.chip.processes if track.chip else ()
    lines = [f"{each.pid}  {each.name}  {parts.size(each.memory or 0)}" for each in processes[:_MAX_PROCESSES]]
    if len(processes) > _MAX_PROCESSES:
        lines.append(f"… and {len(processes) - _MAX_PROCESSES} more")
    return lines
