"""Follows values forward through a project: assignments, containers, calls, returns, imports and settings."""

from __future__ import annotations

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from npu_notebook.porting.dataflow.arguments import LOOKUPS, OPTIONS, keyed_slot, option_names
from npu_notebook.porting.dataflow.expressions import following
from npu_notebook.porting.dataflow.steps import ARGV, Argument, Comparison, Destination, Keys, Returned, Slot, Step
from npu_notebook.porting.dataflow.tables import following_keys
from npu_notebook.porting.parsing.index import last_name, string

if TYPE_CHECKING:
    from npu_notebook.porting.project import Project

_PATH = re.compile(r"\S*(?:/|\.(?:pt|pth|ckpt|bin|json|ya?ml|csv|txt|log|npy|pkl|safetensors|onnx|png)\b)\S*")
_NAME = re.compile(r"[\w{}.-]*(?:\w[_.-]\{\}|\{\}[_.-][a-z])[\w{}.-]*")
_DEVICE_WITH_INDEX = re.compile(r"\{\w*\}:?(?:\d*|\{\w*\})")
_ANY_DEVICE = re.compile(r"(?:cuda|cpu|mps|xpu|npu|meta|auto|nccl|gloo|hccl)\b")
_KEYED = {*LOOKUPS, *OPTIONS}


class Flow:
    """A graph, built only where a value of interest leads, and each step of it once.

    The order of statements is not considered: a slot holds whatever is ever put into it.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.forward: dict[Step, list[Step]] = {}
        self.backward: dict[Step, list[Step]] = defaultdict(list)
        self.compared: dict[Step, list[Step]] = defaultdict(list)
        self._reads: dict[str, dict[Slot | None, list[ast.AST]]] = {}
        self._of_devices: dict[ast.Dict, bool] = {}
        self._positions: dict[int, dict[ast.AST, int]] = {}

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
            return following(self.project, step)
        if isinstance(step, Slot):
            return [*self._after_slot(step), *linked] or [Destination.UNSEEN]
        if isinstance(step, Keys):
            return following_keys(self.project, step.table)
        if isinstance(step, Argument):
            return self.project.definitions.takers(step)
        return self._unpacked(step) if isinstance(step, Returned) else linked

    def slot(self, node: Any) -> Slot | None:
        """The slot that an expression reads or writes."""
        if isinstance(node, ast.Name | ast.arg):
            name, program = node.id if isinstance(node, ast.Name) else node.arg, self.project.program(node)
            home = program.names.home(node, name)
            return Slot.field(name) if isinstance(home, ast.ClassDef) else Slot(home or program, name)
        if isinstance(node, ast.Attribute):
            return Slot.field(node.attr)
        if isinstance(node, ast.Subscript):
            return Slot.field(key) if (key := string(node.slice)) else self.slot(node.value)
        if isinstance(node, ast.Call):
            name = self.project.definitions.original_name(node.func)
            return keyed_slot(node) or (Slot.result(name) if name else None)
        return None

    def targets(self, target: Any) -> Iterator[Slot]:
        for one in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
            if slot := self.slot(one.value if isinstance(one, ast.Starred) else one):
                yield slot
            if isinstance(one, ast.Attribute) and (api := (program := self.project.program(one)).names.api(one)):
                yield from (Slot(*origin) for origin in self.project.imports.origins(program, api))

    def slots_named(self, name: str) -> dict[Slot | None, list[ast.AST]]:
        """The reads of each slot with this name."""
        if name not in self._reads:
            found = self._reads[name] = defaultdict(list)
            names = (node for program in self.project.having(name) for node in program.names.reads.get(name, ()))
            for node in (*names, *self.other_reads.get(name, ())):
                found[self.slot(node)].append(node)
        return self._reads[name]

    def reads(self, slot: Slot) -> list[Any]:
        return self.slots_named(slot.name).get(slot, [])

    def position(self, items: list[Any], item: ast.AST) -> int:
        """Like `index`, without a search for each item of a long list. -1 if it is not there."""
        if id(items) not in self._positions:
            self._positions[id(items)] = {each: number for number, each in enumerate(items)}
        return self._positions[id(items)].get(item, -1)

    def holds_only_devices(self, table: ast.Dict) -> bool:
        """Otherwise it is a record, whose values are followed by key alone: the whole may reach any code."""
        if table not in self._of_devices:
            texts = [string(value) for value in table.values]
            is_by_device = any(_ANY_DEVICE.match(string(key) or "") for key in table.keys)
            self._of_devices[table] = is_by_device or all(_ANY_DEVICE.match(text or "") for text in texts)
        return self._of_devices[table]

    def in_text(self, whole: ast.AST, template: str, is_first: bool) -> Iterator[Step]:
        """A device stays one only at the start of a string that goes on with an index. `{}` stands for each field."""
        if (is_first and _DEVICE_WITH_INDEX.fullmatch(template)) or template.startswith("torch.{}"):
            yield whole
        elif len(template) < 300 and (_PATH.fullmatch(template) or _NAME.fullmatch(template)):
            yield Destination.PATH

    @functools.cached_property
    def other_reads(self) -> dict[str, list[Any]]:
        """Attributes, keys and calls, by name."""
        reads: dict[str, list[Any]] = defaultdict(list)
        for program in self.project.programs:
            renamed = {alias.asname: alias.name for alias in program.nodes(ast.alias) if alias.asname}
            for name, attributes in program.attributes_read.items():
                reads[name] += attributes
            for item in program.nodes(ast.Subscript):
                if type(item.ctx) is ast.Load and (key := string(item.slice)):
                    reads[key].append(item)
            for name, calls in program.calls.items():
                if name not in _KEYED:
                    reads[renamed.get(name, name)] += calls
                    continue
                for call in calls:
                    slot = keyed_slot(call)
                    reads[slot.name if slot else renamed.get(name, name)].append(call)
        return reads

    @functools.cached_property
    def options(self) -> dict[str, list[ast.Call]]:
        """The command-line options that the project declares, under each of their names."""
        found = defaultdict(list)
        for call in self.project.calls(*OPTIONS):
            for name in option_names(call):
                found[name].append(call)
            if call.args and not (string(call.args[0]) or "-").startswith("-") and "argument" in last_name(call.func):
                found[ARGV.name].append(call)
        return dict(found)

    def _after_slot(self, slot: Slot) -> Iterator[Step]:
        if slot.scope == "given":
            yield Slot.field(slot.name)
            yield from self.project.definitions.parameters_named(slot.name)
        else:
            yield from self.reads(slot)
            yield from self.project.imports.copies(slot)
        if slot.scope == "field":
            yield from {Slot.given(option_names(call)[0]) for call in self.options.get(slot.name, ())}

    def _unpacked(self, item: Returned) -> Iterator[Step]:
        for call in self.reads(Slot.result(item.function)) or [Destination.UNSEEN]:
            match self.project.parents.get(call):
                case ast.Assign(targets=[ast.Tuple(elts=names)]) if not any(type(n) is ast.Starred for n in names):
                    yield from (slot for name in names[item.position :][:1] for slot in self.targets(name))
                case _:
                    yield call
