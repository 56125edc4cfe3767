"""The variables, attributes, keys and options of a project, and where each is read."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from npu_notebook.porting.dataflow.definitions import Definitions
from npu_notebook.porting.dataflow.sources import Sources
from npu_notebook.porting.dataflow.steps import ARGV, Slot
from npu_notebook.porting.parsing.index import argument, last_name, string
from npu_notebook.porting.parsing.source import Source

OPTIONS = {"add_argument", "add_option", "option", "argument", "parametrize", "DEFINE_string", "DEFINE_enum"}
LOOKUPS = {"get": 0, "getenv": 0, "pop": 0, "setdefault": 0, "getattr": 1, "setattr": 1}
"""The position of the key."""
_KEYED = {*LOOKUPS, *OPTIONS}


def option_names(call: ast.Call) -> list[str]:
    """The names of `add_argument("-d", "--device")`. The first is the one that the code reads."""
    flags = [flag for flag in map(string, call.args[:3]) if flag]
    dashed = sorted((flag for flag in flags if flag.startswith("-")), key=lambda flag: not flag.startswith("--"))
    plain = [flag for flag in flags if flag.isidentifier()] if dashed and last_name(call.func) == "option" else []
    names = [string(argument(call, None, "dest")), *plain, *(dashed or flags[:1])]
    return [Slot.given(name).name for name in names if name]


def keyed_slot(call: ast.Call) -> Slot | None:
    """The field that `config.get("device")` or `add_argument("--device")` is about."""
    function = last_name(call.func)
    if function in LOOKUPS:
        key = string(argument(call, LOOKUPS[function], "key"))
    else:
        key = next(iter(option_names(call)), None) if function in OPTIONS else None
    return Slot.field(key) if key else None


class Slots:
    def __init__(self, project: Sources[Source]) -> None:
        self.project, self.definitions = project, Definitions(project)
        self._reads: dict[str, dict[Slot | None, list[ast.AST]]] = {}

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
            name = self.definitions.original_name(node.func)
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
