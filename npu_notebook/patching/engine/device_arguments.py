"""Translates one argument that may name CUDA. Anything else comes back as the very same object."""

import numbers
from collections.abc import Callable
from typing import Any

import torch

from npu_notebook.catalog.devices import translate_backend, translate_device, translate_tensor_type
from npu_notebook.catalog.rules.rule import Holds


def is_index(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def named_device(value: Any, device_type: str) -> Any:
    """Text stays text and a torch.device stays one."""
    if isinstance(value, str):
        return translate_device(value, device_type) or value
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device(translate_device(str(value), device_type) or value)
    return value


def device(value: Any, device_type: str) -> Any:
    if is_index(value):
        return torch.device("cpu") if device_type == "cpu" else torch.device(device_type, int(value))
    return named_device(value, device_type)


def devices(value: Any, device_type: str) -> Any:
    """A new list for a list and a new tuple for a tuple: the caller's own is never changed."""
    if not isinstance(value, list | tuple):
        return named_device(value, device_type)
    items = [named_device(item, device_type) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return items if isinstance(value, list) else tuple(items)


def map_location(value: Any, device_type: str) -> Any:
    """A mapping's devices. A `cuda:0` key stays, for files saved on CUDA. Files saved here get an `npu:0` key."""
    if not isinstance(value, dict):
        return named_device(value, device_type)
    mapping = {key: named_device(place, device_type) for key, place in value.items()}
    if device_type != "cpu":
        mapping = {named_device(key, device_type): place for key, place in mapping.items()} | mapping
    return value if mapping == value else mapping


def backend(value: Any, device_type: str) -> Any:
    return (translate_backend(value, device_type) or value) if isinstance(value, str) else value


def tensor_type(value: Any, device_type: str) -> Any:
    """The type's name, translated, for a CUDA tensor class or its name."""
    return translate_tensor_type(describe(value), device_type) or value if isinstance(value, str | type) else value


CONVERTERS: dict[Holds, Callable[[Any, str], Any]] = {
    "device": device,
    "index": named_device,
    "device_type": named_device,
    "devices": devices,
    "map_location": map_location,
    "backend": backend,
    "tensor_type": tensor_type,
}


def describe(value: Any, numbered: str | None = None) -> str:
    """An argument as text without quotes. With `numbered`, a number is spelled as a device of that type."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{describe(key)}: {describe(item, numbered)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        inside = ", ".join(describe(item, numbered) for item in value)
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
    if numbered and is_index(value):
        return "cpu" if numbered == "cpu" else f"{numbered}:{value}"
    return str(value)
