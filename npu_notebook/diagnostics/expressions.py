"""The value of an expression such as `net.layers[0].mask`, found without running any of the user's code."""

import ast
import inspect
import re
import warnings
from collections import UserDict, deque
from collections.abc import Mapping
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

UNKNOWN = object()


def value_of(text: str, variables: Mapping[str, Any]) -> Any:
    """`net.0`, as torch names a layer of a Sequential, means `net[0]`."""
    text = re.sub(r"(\[[^]]*\])|\.([0-9]+)\b", lambda found: found[1] or f"[{found[2]}]", text)
    try:
        return look_up(ast.parse(text, mode="eval").body, variables)
    except (SyntaxError, ValueError):
        return UNKNOWN


def look_up(node: ast.AST, variables: Mapping[str, Any]) -> Any:
    """`UNKNOWN` for what does not exist, and for what only running code could tell, such as a property."""
    if isinstance(node, ast.Name):
        return variables.get(node.id, UNKNOWN)
    if not isinstance(node, ast.Attribute | ast.Subscript) or (owner := look_up(node.value, variables)) is UNKNOWN:
        return UNKNOWN
    if isinstance(node, ast.Attribute):
        return _attribute(owner, node.attr)
    try:
        key = ast.literal_eval(node.slice)
    except (TypeError, ValueError):
        key = look_up(node.slice, variables)
    return _item(owner, key) if isinstance(key, str | int) else UNKNOWN


def _attribute(owner: Any, name: str) -> Any:
    for table in ("_parameters", "_buffers", "_modules"):  # where a torch module keeps its attributes
        found = inspect.getattr_static(owner, table, None)
        if isinstance(found, dict) and name in found:
            return found[name]
    value = inspect.getattr_static(owner, name, UNKNOWN)
    if name in ("grad", "data") and type(value) is GetSetDescriptorType and value.__objclass__.__module__ == "torch._C":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a tensor is no leaf
            return value.__get__(owner)
    if type(value) is MemberDescriptorType and not issubclass(type(owner), type):  # one of `__slots__`
        try:
            return value.__get__(owner)
        except AttributeError:
            return UNKNOWN
    return UNKNOWN if inspect.isdatadescriptor(value) else value


def _item(owner: Any, key: str | int) -> Any:
    layers = inspect.getattr_static(owner, "_modules", None)
    if isinstance(layers, dict):  # such as a Sequential or a ModuleDict
        owner = layers if isinstance(key, str) else list(layers.values())
    if issubclass(type(owner), UserDict):
        owner = vars(owner).get("data")
    if isinstance(owner, dict):
        return dict.get(owner, key, UNKNOWN)
    if type(owner) in (list, tuple, deque) and isinstance(key, int) and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN
