"""Whose object an expression gives: torch's, the project's own, or another library's."""

from __future__ import annotations

import ast
import functools
import sys
from typing import Any

from npu_notebook.catalog.packages import NATIVE
from npu_notebook.porting.dataflow.slots import Slots
from npu_notebook.porting.dataflow.steps import Slot
from npu_notebook.porting.parsing.index import last_name
from npu_notebook.porting.parsing.source import Source

TORCH, OWN, UNKNOWN = "torch", "the project", ""
_MAX_DEPTH = 12
_KEEP_THE_OWNER = set("cuda npu cpu to half float double long bfloat16 clone detach contiguous eval train".split())
_GIVE_ANYTHING = ("torch.load", "torch.utils.data", "torch.hub")
_GIVE_TORCH = {*NATIVE, "torchvision", "torchaudio", "timm", "einops"}


class Objects:
    def __init__(self, slots: Slots) -> None:
        self.slots, self.project = slots, slots.project
        self._optional: dict[Slot | None, bool] = {}
        self._of_slots: dict[Slot, str] = {}

    def owner(self, node: ast.AST | None, depth: int = 0) -> str:
        """`TORCH`, `OWN`, the name of a package, or `UNKNOWN`."""
        if depth > _MAX_DEPTH:
            return UNKNOWN
        match node:
            case ast.Call(func=ast.Attribute(attr=method, value=inner)) if method in _KEEP_THE_OWNER:
                return self.owner(inner, depth + 1)
            case ast.Call(func=function):
                return self._made_by(function, depth)
            case ast.BinOp(left=left, right=right):
                return TORCH if TORCH in (self.owner(left, depth + 4), self.owner(right, depth + 4)) else UNKNOWN
            case ast.Subscript(value=inner):
                return TORCH if self.owner(inner, depth + 1) == TORCH else UNKNOWN
            case ast.Name():
                return self._of_variable(node, depth)
        return UNKNOWN

    def package_of(self, node: ast.AST | None) -> str:
        """The other library that made it, or ''."""
        owner = self.owner(node)
        return UNKNOWN if owner in (TORCH, OWN) else owner

    def may_be_none(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Name):
            return not (isinstance(node, ast.Attribute) and self.owner(node.value) == TORCH)
        names, slot = self.project.program(node).names, self.slots.slot(node)
        if slot not in self._optional:
            values = map(names.assigned, names.bindings_in(names.home(node, node.id), node.id))
            self._optional[slot] = not all(map(_is_a_value, values))
        return self._optional[slot]

    def members(self, name: str) -> list[Any]:
        """The methods with this name in the project's classes."""
        found = self.slots.definitions.by_name.get(name, ())
        methods = (each for each in found if isinstance(self.project.parents[each], ast.ClassDef))
        return [each for each in methods if "property" not in map(last_name, each.decorator_list)]

    def has_own_attribute(self, name: str) -> bool:
        """Whether the project gives that name to an attribute, a method or an option."""
        for program in self.project.programs:
            homes = (program.names.home(node, name) for node in program.names.bindings.get(name, ()))
            in_class = any(isinstance(home, ast.ClassDef) for home in homes)
            if in_class or (program.mentions(name) and any(node.attr == name for node in program.attributes_written)):
                return True
        return name in self.slots.options

    @functools.cached_property
    def has_own_is_cuda(self) -> bool:
        project = self.project
        for program in (each for each in project.programs if "is_cuda" in each.source):
            stored = (n for n in program.attributes_written if n.attr == "is_cuda" and type(n.ctx) is ast.Store)
            homes = (program.names.home(node, "is_cuda") for node in program.names.bindings.get("is_cuda", ()))
            if (
                any(stored)
                or any(isinstance(home, ast.ClassDef) for home in homes)
                or any(keyword.arg == "is_cuda" for keyword in program.nodes(ast.keyword))
                or any("is_cuda" in text.value.split() and not _is_asked(program, text) for text in program.texts)
            ):
                return True
        return "is_cuda" in self.slots.options or "is_cuda" in project.given

    def _made_by(self, function: ast.expr, depth: int) -> str:
        program = self.project.program(function)
        api = program.names.api(function)
        if api and not self.project.imports.is_scanned(program, api):
            package = api.partition(".")[0]
            if api.startswith(_GIVE_ANYTHING) or package in sys.stdlib_module_names:
                return UNKNOWN
            return TORCH if package in _GIVE_TORCH else package
        callees = self.slots.definitions.callees(function)
        if len(callees) == 1 and isinstance(callees[0], ast.ClassDef):
            return self._of_class(callees[0])
        if isinstance(function, ast.Attribute) and not callees and self.owner(function.value, depth + 1) == TORCH:
            return TORCH
        return UNKNOWN

    def _of_class(self, definition: ast.ClassDef) -> str:
        return TORCH if {"Tensor", "Parameter"} & set(map(last_name, definition.bases)) else OWN

    def _of_variable(self, node: ast.Name, depth: int) -> str:
        program, slot = self.project.program(node), self.slots.slot(node)
        assert slot is not None
        if node.id == "self":
            owner = next((above for above in program.ancestors(node) if isinstance(above, ast.ClassDef)), None)
            return self._of_class(owner) if owner else OWN
        if slot not in self._of_slots:
            self._of_slots[slot] = UNKNOWN
            owners = set()
            for binding in program.names.bindings_in(program.names.home(node, node.id), node.id):
                value = program.names.assigned(binding)
                if last_name(getattr(binding, "annotation", None)) == "Tensor":
                    owners.add(TORCH)
                elif not _is_moved(value, node.id):
                    owners.add(self.owner(value, depth + 1))
            self._of_slots[slot] = owners.pop() if len(owners) == 1 else UNKNOWN
        return self._of_slots[slot]


def _is_asked(program: Source, name: ast.Constant) -> bool:
    return last_name(getattr(program.parents[name], "func", None)) in ("getattr", "hasattr")


def _is_a_value(node: ast.AST | None) -> bool:
    """Whether it is plainly a device or a number."""
    if isinstance(node, ast.IfExp):
        return _is_a_value(node.body) and _is_a_value(node.orelse)
    if isinstance(node, ast.Call):
        return last_name(node.func) in ("device", "int", "get_rank", "current_device")
    return isinstance(node, ast.JoinedStr | ast.BinOp) or (isinstance(node, ast.Constant) and node.value is not None)


def _is_moved(value: ast.AST | None, name: str) -> bool:
    """As in `x = x.cuda()`, which says nothing new about x."""
    match value:
        case ast.Call(func=ast.Attribute(attr=method, value=ast.Name(id=receiver))):
            return receiver == name and method in _KEEP_THE_OWNER
    return False
