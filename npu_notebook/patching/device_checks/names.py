"""Tells the name of an NPU from any other string, and spells it as CUDA would.

A device's name is an ordinary string, which may sit in a variable long before it is compared. So the names that user
code reads off an NPU device are particular string objects, `named` here, and are known later by their identity.
"""

import sys
from collections.abc import Callable
from typing import Any

CONTAINERS = (list, tuple, set, frozenset)
MAX_ITEMS = 64
"""A longer container is data, not a list of devices, and is not searched item by item."""

_MOST_NAMES = 10_000
_names: dict[str, tuple[str, str, str]] = {}
"""For the text of each name: the recognisable object, its CUDA spelling, and the interned copy that keeps it apart."""
_by_cuda_spelling: dict[str, str] = {}
may_be_name = _names.__contains__
"""A quick test, by the text alone."""


class Mode:
    """Set while the transfer is on."""

    device: Any = None
    """`torch.device`."""
    device_type = ""
    report: Callable[[str, Any, Any], None]
    imported: Callable[[str], None]
    tracing: Callable[[], bool] = bool


def named(text: str, cuda_spelling: str) -> str:
    """The recognisable string object with this text."""
    if Mode.device is None or Mode.tracing() or (len(_names) > _MOST_NAMES and text not in _names):
        return text
    if text not in _names:
        _names[text] = ("".join(list(text)), cuda_spelling, sys.intern(text))
        _by_cuda_spelling[cuda_spelling] = _names[text][0]
    return _names[text][0]


def name_of(device: Any, text: str) -> str:
    """`text`, which was read off the device, made recognisable if the device is an NPU."""
    return named(text, text.replace(device.type, "cuda")) if device.type == Mode.device_type else text


def as_cuda(value: Any) -> Any:
    """An NPU device or its name as CUDA spells it. Anything else is itself."""
    kind = type(value)
    if kind is Mode.device:
        return kind("cuda", value.index) if value.type == Mode.device_type else value
    if kind is not str or Mode.device is None:
        return value
    if Mode.tracing():  # dynamo keeps a string's text, not its identity
        return "cuda" + value[3:] if value == "npu" or value.startswith("npu:") else value
    entry = _names.get(value)
    return entry[1] if entry is not None and entry[0] is value else value


def as_npu(value: Any) -> Any:
    """The NPU device, or the recognisable name, for which this is CUDA's spelling. None if there is none."""
    kind = type(value)
    if kind is Mode.device and value.type == "cuda":
        return kind("cpu") if Mode.device_type == "cpu" else kind(Mode.device_type, value.index)
    if kind is not str or Mode.device is None:
        return None
    if Mode.tracing():
        return "npu" + value[4:] if value == "cuda" or value.startswith("cuda:") else None
    return _by_cuda_spelling.get(value)
