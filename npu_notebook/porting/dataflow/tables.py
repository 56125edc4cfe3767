"""Follows the keys of a table to the places where something is looked up in it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from npu_notebook.porting.dataflow.steps import Comparison, Destination, Keys, Step
from npu_notebook.porting.parsing.index import last_name

if TYPE_CHECKING:
    from npu_notebook.porting.project import Project

_LISTS_KEYS = {"list", "tuple", "set", "sorted", "iter", "enumerate"}
_LOOKS_UP = set("get pop setdefault __getitem__ getint getfloat getboolean has_section has_option options".split())
"""A dict's methods, and a ConfigParser's."""
_COPIES = {"dict", "OrderedDict", "defaultdict", "MappingProxyType", "ModuleDict"}


def following_keys(project: Project, table: Any) -> Iterator[Step]:
    """A table moves like any value. Its keys become values where it is iterated."""
    match parent := project.parents.get(table):
        case ast.Subscript(value=value, slice=key) if value is table:
            yield Comparison(key)
            if not isinstance(key, ast.Constant):  # a table of tables
                yield Keys(parent)
        case ast.Compare(left=left) if left is not table:
            yield Comparison(left)
        case ast.Attribute(attr=method) if isinstance(call := project.parents[parent], ast.Call):
            if method in _LOOKS_UP or (method == "items" and call.args):
                yield from map(Comparison, call.args[:1])
            elif method == "keys":
                yield call
            elif method == "copy":
                yield Keys(call)
            elif method == "items":
                target = getattr(project.parents[call], "target", None)
                yield from project.flow.targets(target.elts[0]) if isinstance(target, ast.Tuple) else ()
        case ast.For(target=target) | ast.comprehension(target=target):
            yield from project.flow.targets(target)
        case ast.Call(func=function) if last_name(function) in _LISTS_KEYS:
            yield parent
        case ast.Call(func=function) if last_name(function) in _COPIES:
            yield Keys(parent)
        case ast.Call(func=ast.Attribute(attr="update", value=owner)):
            yield from map(Keys, project.flow.targets(owner))
        case ast.keyword(arg="choices"):
            yield from project.flow.following(table)
        case _:
            for step in project.flow.following(table):
                if step is Destination.UNSEEN or not isinstance(step, Destination | Comparison | Keys):
                    yield Keys(step)
