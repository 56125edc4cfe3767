"""Follows values forward through a project: assignments, containers, calls, returns, imports and settings."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from npu_notebook.porting.dataflow.expressions import Known, following
from npu_notebook.porting.dataflow.objects import Objects
from npu_notebook.porting.dataflow.slots import option_names
from npu_notebook.porting.dataflow.steps import Argument, Comparison, Destination, Keys, Returned, Slot, Step
from npu_notebook.porting.parsing.index import last_name

_LISTS_KEYS = {"list", "tuple", "set", "sorted", "iter", "enumerate"}
_LOOKS_UP = set("get pop setdefault __getitem__ getint getfloat getboolean has_section has_option options".split())
"""A dict's methods, and a ConfigParser's."""
_COPIES = {"dict", "OrderedDict", "defaultdict", "MappingProxyType", "ModuleDict"}


class Flow:
    """A graph, built only where a value of interest leads, and each step of it once.

    The order of statements is not considered: a slot holds whatever is ever put into it.
    """

    def __init__(self, objects: Objects) -> None:
        self.known, self.slots, self.project = Known(objects), objects.slots, objects.project
        self.forward: dict[Step, list[Step]] = {}
        self.backward: dict[Step, list[Step]] = defaultdict(list)
        self.compared: dict[Step, list[Step]] = defaultdict(list)

    def explore(self, starts: Iterable[Step]) -> None:
        waiting = list(starts)
        for step in waiting:
            if step in self.forward:
                continue
            self.forward[step] = []
            for reached in self.following(step):
                if type(reached) is Comparison:
                    self.compared[step].append(reached.other)
                    self.compared[reached.other].append(step)
                else:
                    self.forward[step].append(reached)
                    self.backward[reached].append(step)
                    waiting.append(reached)

    def following(self, step: Step) -> Iterable[Step]:
        linked = self.project.links.get(step, ())
        if isinstance(step, ast.AST):
            return following(self.known, step)
        if isinstance(step, Slot):
            return [*self._after_slot(step), *linked] or [Destination.UNSEEN]
        if isinstance(step, Keys):
            return self._following_keys(step.table)
        if isinstance(step, Argument):
            return self.slots.definitions.takers(step)
        return self._unpacked(step) if isinstance(step, Returned) else linked

    def _after_slot(self, slot: Slot) -> Iterator[Step]:
        if slot.scope == "given":
            yield Slot.field(slot.name)
            yield from self.slots.definitions.parameters_named(slot.name)
        else:
            yield from self.slots.reads(slot)
            yield from self.project.imports.copies(slot)
        if slot.scope == "field":
            yield from {Slot.given(option_names(call)[0]) for call in self.slots.options.get(slot.name, ())}

    def _unpacked(self, item: Returned) -> Iterator[Step]:
        for call in self.slots.reads(Slot.result(item.function)) or [Destination.UNSEEN]:
            match self.project.parents.get(call):
                case ast.Assign(targets=[ast.Tuple(elts=names)]) if not any(type(n) is ast.Starred for n in names):
                    yield from (slot for name in names[item.position :][:1] for slot in self.slots.targets(name))
                case _:
                    yield call

    def _following_keys(self, table: Any) -> Iterator[Step]:
        """A table moves like any value. Its keys become values where it is iterated."""
        match parent := self.project.parents.get(table):
            case ast.Subscript(value=value, slice=key) if value is table:
                yield Comparison(key)
                if not isinstance(key, ast.Constant):  # a table of tables
                    yield Keys(parent)
            case ast.Compare(left=left) if left is not table:
                yield Comparison(left)
            case ast.Attribute(attr=method) if isinstance(call := self.project.parents[parent], ast.Call):
                if method in _LOOKS_UP or (method == "items" and call.args):
                    yield from map(Comparison, call.args[:1])
                elif method == "keys":
                    yield call
                elif method == "copy":
                    yield Keys(call)
                elif method == "items":
                    target = getattr(self.project.parents[call], "target", None)
                    yield from self.slots.targets(target.elts[0]) if isinstance(target, ast.Tuple) else ()
            case ast.For(target=target) | ast.comprehension(target=target):
                yield from self.slots.targets(target)
            case ast.Call(func=function) if last_name(function) in _LISTS_KEYS:
                yield parent
            case ast.Call(func=function) if last_name(function) in _COPIES:
                yield Keys(parent)
            case ast.Call(func=ast.Attribute(attr="update", value=owner)):
                yield from map(Keys, self.slots.targets(owner))
            case ast.keyword(arg="choices"):
                yield from self.following(table)
            case _:
                for step in self.following(table):
                    if step is Destination.UNSEEN or not isinstance(step, Destination | Comparison | Keys):
                        yield Keys(step)
