"""Describes a call's arguments when it is compiled, and finds the devices among them when it runs.

The arguments themselves are evaluated once, by the call. To look at one before that, its variable is read again.
"""

import ast
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from npu_notebook.patching.device_checks.bindings import path_of
from npu_notebook.patching.device_checks.flow import Flow
from npu_notebook.patching.device_checks.scopes import Scope
from npu_notebook.patching.device_checks.signs import is_device_name
from npu_notebook.patching.device_checks.values import Level, Seeds, level_of, own_attributes, seeds_in

Place = int | str
"""A position, a keyword, `*` for any parameter, or CALLEE."""
CALLEE = "."
Places = tuple[tuple[Place, int, tuple[str, ...] | None], ...]
"""For each argument that matters: its place, its level by the source, and the attributes that lead to it from a
variable (None if it is computed)."""

_UNSEEN = object()


class Argument(NamedTuple):
    place: Place
    level: Level
    value: Any = None

    def shifted(self, by: int) -> "Argument":
        return self._replace(place=self.place + by) if isinstance(self.place, int) else self


def describe(call: ast.Call, flow: Flow, scope: Scope) -> tuple[Places, list[ast.expr]] | None:
    """The places, and the variables that they start from. None if no argument may hand over a device."""
    given: list[tuple[Place, ast.expr]] = []
    for position, node in enumerate(call.args):
        after_star = any(isinstance(each, ast.Starred) for each in call.args[: position + 1])
        given.append(("*" if after_star else position, node.value if isinstance(node, ast.Starred) else node))
    given += [(each.arg or "*", each.value) for each in call.keywords]
    levels = [flow.highest([node, *_table_values(node)], scope) for _, node in given]
    owner = flow.level(call.func.value if isinstance(call.func, ast.Attribute) else call.func, scope)
    # A twin made for CUDA's spelling alone does not make more twins: no NPU has been seen yet.
    starts = {Level.CARRIES, Level.MAYBE, Level.SURE} | (set() if flow.is_for_twin else {Level.CUDA})
    if owner is Level.CUDA or (owner is Level.SURE and isinstance(call.func, ast.Name)):  # it gives one, not holds one
        owner = Level.NONE
    if starts.isdisjoint([owner, *levels]):
        return None
    assigns = any(isinstance(each, ast.NamedExpr) for each in ast.walk(call))
    places: list[tuple[Place, int, tuple[str, ...] | None]] = [(CALLEE, int(owner), None)] if owner else []
    variables: list[ast.expr] = []
    for (place, node), level in zip(given, levels, strict=True):
        path = None if assigns else path_of(node)
        if path and (level or "." not in path):  # a plain variable may be a callback
            name, *attributes = path.split(".")
            places.append((place, int(level), tuple(attributes)))
            variables.append(ast.copy_location(ast.Name(name, ast.Load()), node))
        elif level:
            places.append((place, int(level), None))
    return tuple(places), variables


def _table_values(node: ast.expr) -> list[ast.expr]:
    """A table that is written out in the call is likely to be read whole, also under a key such as `"device"`."""
    match node:
        case ast.Dict(values=values):
            return values
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            return [each.value for each in keywords]
    return []


def arguments_at(places: Places, variables: tuple[Any, ...], shift: int) -> Iterator[Argument]:
    remaining = iter(variables)
    for place, level, attributes in places:
        value = _UNSEEN if attributes is None else next(remaining)
        for name in attributes or ():
            value = own_attributes(value).get(name, _UNSEEN)
        if value is _UNSEEN:
            yield Argument(place, Level(level)).shifted(shift)
        elif not level:
            yield Argument(place, Level.NONE, value)
        else:
            yield Argument(place, level_of(value) or Level.CARRIES, value).shifted(shift)


def seeds_of(code: CodeType, arguments: Iterable[Argument]) -> Seeds:
    """What these arguments say about the parameters of this code."""
    for place, level, value in arguments:
        for name in _parameters_at(code, place) if level and place != CALLEE else ():
            if level is Level.CARRIES:
                yield from seeds_in(name, value)
            elif not is_device_name(name):
                yield name, level


def _parameters_at(code: CodeType, place: Place) -> tuple[str, ...]:
    named = code.co_argcount + code.co_kwonlyargcount
    has_star, has_double_star = (bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS))
    names = code.co_varnames[: named + has_star + has_double_star]
    if place == "*":
        return names
    if isinstance(place, int):
        return (names[place],) if place < code.co_argcount else names[named : named + has_star]
    return (place,) if place in names[:named] else names[named + has_star :]
