"""The banner that says what the transfer is doing."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING

from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.view import View

if TYPE_CHECKING:
    import pandas

    from npu_notebook.switch import Status


class StatusView(View):
    def __init__(self, status: Status) -> None:
        self.status = status
        self.emulated = status.emulated
        self.title = "Transfer on" if status.on else "Transfer off"

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame([dataclasses.asdict(self.status)])

    def summary_text(self) -> str:
        status = self.status
        recorded = f"{parts.plural(status.calls, 'call')} recorded" if status.calls else ""
        if status.backend is None:
            return recorded
        devices = f"{status.devices} × {status.chip}" if status.chip else parts.plural(status.devices, "NPU")
        route = "device npu only"
        if status.on:
            route = "cuda → cpu" if status.backend == "cpu" else "cuda → npu"
        usual = status.on and not status.strict
        chosen = {"strict": status.strict, "fallback": status.fallback > usual, "no fallback": status.fallback < usual}
        options = [name for name, on in {**chosen, "float32": status.float32}.items() if on]
        return ", ".join(filter(None, (route, f"{status.backend} backend", devices, *options, recorded)))

    def body(self) -> Html:
        return join(
            parts.notice(tag("span", note, style="white-space:pre-wrap"), tone="warn") for note in self.status.notes
        )

    def body_text(self) -> str:
        return "\n".join(self.status.notes)
