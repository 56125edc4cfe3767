"""A card for each device, with its memory over the last minute."""

from __future__ import annotations

from typing import TYPE_CHECKING

from IPython import get_ipython

from npu_notebook.diagnostics.monitor import Monitor, Track
from npu_notebook.ui import parts
from npu_notebook.ui.devices.cards import memory_bar, memory_text
from npu_notebook.ui.devices.chart import chart
from npu_notebook.ui.devices.view import NO_DEVICE, DevicesView
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.view import heading

if TYPE_CHECKING:
    import ipywidgets

    from npu_notebook.ui.devices.live_widget import LiveCards

_MAX_PROCESSES = 8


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
        from npu_notebook.ui.devices.live_widget import LiveCards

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
