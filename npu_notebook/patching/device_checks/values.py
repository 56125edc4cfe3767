"""Finds the devices in live values: a cell's variables, and the arguments of a call. It runs none of their code."""

import contextlib
import functools
import gc
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from types import FunctionType, ModuleType
from typing import Any

from npu_notebook.patching.device_checks.names import CONTAINERS, MAX_ITEMS, Mode, as_cuda
from npu_notebook.patching.device_checks.signs import is_cuda_text, is_device_name


class Level(IntEnum):
    """How far a value involves a device."""

    NONE = 0
    CARRIES = 1
    """An object with an NPU in one of its attributes, or a function that reads one from a global."""
    CUDA = 2
    """CUDA's spelling, which matters only where it meets the NPU's."""
    MAYBE = 3
    """It was computed from a device, or may be read off one."""
    SURE = 4
    """A device, a device's name, or a container of them."""


_DATA = (int, float, complex, bytes, range, type(None), type, ModuleType)

Seeds = Iterable[tuple[str, Level]]
"""Paths, such as `self.kind`, with what is known of their values."""

Learned = Mapping[str, Level]
"""The names that give a device: `name` for a global function, class or variable, `.name` for an attribute or method.

`name(` is a function or class with a parameter such as `device`. Its level says whether the result may hold that.
"""

learned: dict[str, Level] = {}
"""What the cells and modules so far have shown."""


def level_of(value: Any, depth: int = 2) -> Level:
    """SURE for an NPU, its name or a function that gives one, and CUDA for CUDA's, also inside a small container."""
    kind = type(value)
    if kind is Mode.device:
        return {Mode.device_type: Level.SURE, "cuda": Level.CUDA}.get(value.type, Level.NONE)
    if kind is str:
        if as_cuda(value) is not value:
            return Level.SURE
        return Level.CUDA if is_cuda_text(value) else Level.NONE
    if kind is re.Pattern:
        return Level.CUDA if is_cuda_text(value.pattern) else Level.NONE
    if learned.get(value.__name__ if kind is FunctionType else kind.__name__) is Level.SURE:
        return Level.SURE
    if not depth or not issubclass(kind, (*CONTAINERS, dict)):
        return Level.NONE
    items = itertools.chain(*_unnamed(value)) if issubclass(kind, dict) else _items_of(value)
    return max((level_of(item, depth - 1) for item in items), default=Level.NONE)


def may_hold_device(values: Iterable[Any], depth: int = 4) -> bool:
    """False where a look at these values finds only ordinary data. What cannot be looked into may hold a device."""
    for value in values:
        kind = type(value)
        if kind is str or kind is Mode.device:
            found = level_of(value) is not Level.NONE
        elif issubclass(kind, _DATA) or kind.__module__ == "numpy":
            found = False
        elif issubclass(kind, (*CONTAINERS, dict)):
            found = depth > 0 and may_hold_device(_items_of(value), depth - 1)
        elif not kind.__dictoffset__ or kind is FunctionType or level_of(value):
            found = True
        elif _is_plain_object(value):
            found = depth > 0 and may_hold_device(gc.get_referents(value), depth - 1)
        else:
            found = depth > 0 and may_hold_device(_items_of(own_attributes(value)), depth - 1)
        if found:
            return True
    return False


def seeds_in(name: str, value: Any) -> Seeds:
    """What a variable holds that its name does not already say."""
    if is_device_name(name):
        return []
    if level := level_of(value):
        return [(name, level)]
    if type(value) is FunctionType:
        return [(name, Level.CARRIES)] if any(global_seeds(value)) else []
    if _is_plain_object(value) and Level.SURE not in map(level_of, gc.get_referents(value)):
        return []
    inside = [
        (f"{name}.{attribute}", Level.SURE)
        for attribute, inner in _unnamed(own_attributes(value))
        if level_of(inner, 0 if str(attribute).startswith("_") else 1) is Level.SURE
    ]
    return [(name, Level.CARRIES), *inside] if inside else []


def global_seeds(function: FunctionType) -> Iterator[tuple[str, Level]]:
    """The NPUs that a function reaches through globals, which may have been defined after it was compiled."""
    for name in function.__code__.co_names:
        if not is_device_name(name) and level_of(function.__globals__.get(name), 1) is Level.SURE:
            yield name, Level.SURE


def closure_seeds(function: FunctionType) -> Iterator[tuple[str, Level]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            yield from seeds_in(name, cell.cell_contents)


def own_attributes(value: Any) -> dict[str, Any]:
    """An object's `__dict__`, without waking a `__getattr__`. A `partial` behaves differently once it has one."""
    if not type(value).__dictoffset__ or issubclass(type(value), type | ModuleType | functools.partial):
        return {}
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:  # a C type that keeps its dictionary to itself
        return {}


def _is_plain_object(value: Any) -> bool:
    """Such an object is best read through `gc`: once it is asked for its `__dict__`, its attributes are slower."""
    return type(value).__new__ is object.__new__


def _items_of(container: Any) -> list[Any]:
    """A dictionary's items are pairs. A long container is data of one kind, so its first few items stand for all."""
    plain: Any = next(base for base in (*CONTAINERS, dict) if issubclass(type(container), base))  # not its own methods
    items = dict.items(container) if plain is dict else plain.__iter__(container)
    return list(itertools.islice(items, MAX_ITEMS if plain.__len__(container) <= MAX_ITEMS else 4))


def _unnamed(table: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """The items, except those under a key such as `"device"`, which is a sign wherever it is read."""
    return [(key, value) for key, value in _items_of(table) if not (type(key) is str and is_device_name(key))]
