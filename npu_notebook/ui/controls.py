"""Controls that the widgets share."""

from collections.abc import Callable

import ipywidgets


def button(label: str, action: Callable[[], None]) -> ipywidgets.Button:
    control = ipywidgets.Button(description=label, tooltip=label)
    control.on_click(lambda _: action())
    return control


def row(*controls: ipywidgets.Widget) -> ipywidgets.HBox:
    return ipywidgets.HBox(controls, _dom_classes=["npu-controls"])
