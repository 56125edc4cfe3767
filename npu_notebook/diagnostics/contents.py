"""What a container, a plain object or a module holds, read without running any of the user's code."""

import collections
import dataclasses
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import GetSetDescriptorType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from npu_notebook.calllog.sites import is_user_file

MAX_DEPTH = 8
MAX_ITEMS = 10_000
"""Of one container."""
MAX_VALUES = 100_000
"""Of one variable. After these, only its short containers are read."""
SHORT = 20


def contents(value: Any) -> list[tuple[str, Any]]:
    """Its items and attributes, each with the text that reaches it, such as `[0]` or `.mask`.

    There is at most one item more than `MAX_ITEMS`.
    """
    items = list(itertools.islice(_items(value), MAX_ITEMS + 1))
    attributes = _attributes(value)
    if items and attributes:  # a model's output has each value as both, and a UserDict has its items in `data`
        listed = {id(item) for _, item in items}
        if issubclass(type(value), collections.UserDict):
            attributes.pop("data", None)
        attributes = {name: item for name, item in attributes.items() if id(item) not in listed}
    return [(f".{name}", item) for name, item in attributes.items()] + items


def _items(value: Any) -> Iterable[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, collections.UserDict):  # such as a tokenizer's output
        return _items(vars(value).get("data"))
    if issubclass(kind, dict):
        return ((f"[{key!r:.60}]", item) for key, item in dict.items(value))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return ((f".{name}", item) for name, item in zip(kind._fields, value, strict=False))
    for base in (list, tuple, set, frozenset, collections.deque):
        if issubclass(kind, base):
            return ((f"[{index}]", item) for index, item in enumerate(base.__iter__(value)))
    return ()


def _attributes(value: Any) -> dict[str, Any]:
    """A library's object can lead to everything in the process.

    So it is read only if the library uses torch, and then without its private attributes.
    """
    kind = type(value)
    if issubclass(kind, type | ModuleType):
        return {}
    if kind in (SimpleNamespace, functools.partial) or dataclasses.is_dataclass(kind) or _is_users(kind):
        return _class_attributes(kind) | _stored_attributes(value)
    if any(_uses_torch(str(base.__module__)) for base in kind.__mro__):
        return {name: item for name, item in _stored_attributes(value).items() if not str(name).startswith("_")}
    return {}


def _stored_attributes(value: Any) -> dict[str, Any]:
    found = {}
    for base in type(value).__mro__:
        for name, descriptor in vars(base).items():
            if name == "__dict__" and type(descriptor) in (GetSetDescriptorType, MemberDescriptorType):
                found.update(descriptor.__get__(value))
            elif type(descriptor) is MemberDescriptorType and not name.endswith("__"):  # one of `__slots__`
                try:
                    found[name] = descriptor.__get__(value)
                except AttributeError:  # it has no value yet
                    continue
    return found


def _class_attributes(kind: type) -> dict[str, Any]:
    own = (vars(base) for base in reversed(kind.__mro__) if _is_users(base))
    return {name: item for table in own for name, item in table.items() if not name.endswith("__")}


_users_modules = {"__main__": True}


def _is_users(kind: type) -> bool:
    name = str(kind.__module__)
    if name not in _users_modules:
        path = getattr(sys.modules.get(name), "__file__", None)
        _users_modules[name] = isinstance(path, str) and is_user_file(path)
    return _users_modules[name]


def _uses_torch(module: str) -> bool:
    package = module.partition(".")[0]
    imports_it = "torch" in getattr(sys.modules.get(module), "__dict__", ())
    return package == "torch" or (imports_it and package != "npu_notebook")


def unregistered_tensors(module: Any) -> dict[str, Any]:
    """Those that `.to()` leaves behind: in plain attributes, and in layers that are kept in a list or a dict."""
    import torch

    # An RNN's `_flat_weights` and the like repeat the registered tensors.
    seen = {id(each) for each in itertools.chain(module.modules(), module.parameters(), module.buffers())}
    torchs_own = vars(torch.nn.Module()).keys()
    values = itertools.count()

    def plain_attributes(path: str, owner: Any, depth: int) -> Iterator[tuple[str, Any]]:
        for name, value in (_class_attributes(type(owner)) | vars(owner)).items():
            # weight_norm, spectral_norm and prune compute such an attribute again before each forward pass.
            recomputed = {f"{name}_g", f"{name}_orig"} & owner._parameters.keys()
            if name not in torchs_own and not recomputed:
                yield from inside(f"{path}.{name}".lstrip("."), value, depth + 1)

    def inside(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if id(value) in seen or depth > MAX_DEPTH:
            return
        seen.add(id(value))
        if issubclass(type(value), torch.Tensor):
            yield path, value
        elif issubclass(type(value), torch.nn.Module):
            for name, part in (value._parameters | value._buffers | value._modules).items():
                yield from inside(f"{path}.{name}", part, depth)
            yield from plain_attributes(path, value, depth)
        elif not issubclass(type(value), torch.optim.Optimizer):  # whose step counts are on the CPU on purpose
            held = contents(value)
            for step, item in held:
                if next(values) > MAX_VALUES and len(held) > SHORT:
                    break
                yield from inside(path + step, item, depth + 1)

    return dict(found for path, owner in module.named_modules() for found in plain_attributes(path, owner, 0))
