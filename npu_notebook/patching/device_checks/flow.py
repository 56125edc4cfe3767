"""Decides which expressions may involve a device, by following values from the signs through the assignments."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from npu_notebook.catalog.device_checks import DERIVING_METHODS
from npu_notebook.patching.device_checks.bindings import (
    is_device_key,
    is_empty_container,
    is_named_device,
    passed_names,
    passed_values,
    path_of,
)
from npu_notebook.patching.device_checks.scopes import Binding, Scope, Survey
from npu_notebook.patching.device_checks.signs import is_cuda_text, is_device_name
from npu_notebook.patching.device_checks.values import Learned, Level, Seeds
from npu_notebook.patching.device_checks.variables import Variable, Variables, variable_of

NUMBERS = frozenset("abs all any bool float int isinstance len ord range round sum type".split())
"""Builtins whose result is never a device."""
_READ_A_TENSOR = frozenset({"cpu", "item", "numpy", "tolist"})
_SAME_VALUE = frozenset("dict frozenset iter list next set sorted str tuple".split())
_SAME_VALUE_METHODS = DERIVING_METHODS | {"copy", "get", "items", "keys", "pop", "values"}


def moves_a_tensor(call: ast.Call) -> bool:
    """Calls that take a device all the time, and neither check it in user code nor return it."""
    function = call.func
    return getattr(function, "attr", "") in ("to", "cuda") or (path_of(function) or "").startswith("torch.")


class Flow:
    def __init__(
        self, survey: Survey, namespace: Mapping[str, Any] | None = None, learned: Learned | None = None
    ) -> None:
        self.survey = survey
        self.variables = Variables(survey, namespace or {}, learned or {})
        self.is_for_twin = False
        self._assigned: dict[Variable, list[Binding]] = defaultdict(list)
        for binding in survey.bindings:
            self._assigned[variable_of(binding.path, binding.scope)].append(binding)
        self._calls = [(node, scope) for node, scope in survey.candidates if isinstance(node, ast.Call)]
        self._bind_filled_containers()

    def seed(self, scope: Scope, seeds: Seeds) -> None:
        """Say what is known of these paths, as the code in `scope` spells them."""
        for path, level in seeds:
            self.variables.raise_to(variable_of(path, scope), level)
            scope.host.has_sign |= scope is not self.survey.module

    def follow_assignments(self) -> None:
        changed = True
        while changed:
            changed = False
            for variable, bindings in self._assigned.items():
                level = max(self.level(binding.value, binding.value_scope) for binding in bindings)
                if self.variables.raise_to(variable, level):
                    changed = True
                    if level is Level.SURE:
                        self.variables.learn(*variable)
        self._mark_receivers()

    def _bind_filled_containers(self) -> None:
        """In `found = []; collect(found, x)`, the list gets whatever the call gives."""
        empty = {each for each, given in self._assigned.items() if any(is_empty_container(b.value) for b in given)}
        for call, scope in self._calls if empty else ():
            for path in filter(None, map(path_of, passed_values(call))):
                if (variable := variable_of(path, scope)) in empty:
                    self._assigned[variable].append(Binding(path, scope, call, scope))

    def _mark_receivers(self) -> None:
        """After `registry.register(x.device.type)`, the object may hold that name."""
        for call, scope in self._calls:
            path = path_of(call.func.value) if isinstance(call.func, ast.Attribute) else None
            is_handed_a_name = not moves_a_tensor(call) and self.highest(passed_names(call), scope) >= Level.MAYBE
            if is_handed_a_name and path and path != scope.host.receiver:
                self.variables.raise_to(variable_of(path, scope), Level.CARRIES)

    def assigned_to(self, node: ast.expr, scope: Scope) -> list[Binding]:
        """The assignments in the same function that can give this name its value."""
        bindings = self._assigned.get(variable_of(path, scope), []) if (path := path_of(node)) else []
        return [binding for binding in bindings if binding.value_scope.host is scope.host]

    def level(self, node: ast.expr | None, scope: Scope) -> Level:
        match node:
            case ast.Constant(value=value):
                return Level.CUDA if is_cuda_text(value) else Level.NONE
            case ast.Name(id=name):
                return Level.SURE if is_device_name(name) else self.variables.level(name, scope)
            case ast.Attribute():
                return self._attribute_level(node, scope)
            case ast.Call():
                return self._call_level(node, scope)
            case ast.Subscript(slice=key) if is_device_key(key):
                return Level.SURE
            case ast.Subscript(value=inner) | ast.Starred(value=inner) | ast.Await(value=inner):
                return self.level(inner, scope)
            case ast.NamedExpr(value=inner) | ast.FormattedValue(value=inner) | ast.JoinedStr(values=[inner, *_]):
                return self.level(inner, scope)
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
                return self.highest(parts, scope)
            case ast.Dict(keys=keys, values=values):
                items = [item for item in zip(keys, values, strict=True) if not is_device_key(item[0])]
                return self.highest(itertools.chain(*items), scope)
            case ast.IfExp(body=first, orelse=second):
                return self.highest([first, second], scope)
            case ast.BinOp(left=first, op=ast.Add() | ast.BitOr(), right=second):
                return self.highest([first, second], scope)
            case ast.BinOp(left=first, op=ast.Mod() | ast.Mult() | ast.Sub()):
                return self.level(first, scope)
            case ast.DictComp(key=first, value=second):
                return self.highest([first, second], self.survey.scopes[node])
            case ast.ListComp(elt=inner) | ast.SetComp(elt=inner) | ast.GeneratorExp(elt=inner):
                return self.level(inner, self.survey.scopes[node])
            case ast.Lambda(body=inner):
                return self.level(inner, self.survey.scopes[node])
        return Level.NONE

    def highest(self, nodes: Iterable[ast.expr | None], scope: Scope) -> Level:
        return max((self.level(node, scope) for node in nodes), default=Level.NONE)

    def _attribute_level(self, node: ast.Attribute, scope: Scope) -> Level:
        if is_device_name(node.attr) or f".{node.attr}" in self.variables.learned:
            return Level.SURE
        known = self.variables.level(path, scope) if (path := path_of(node)) else Level.NONE
        owner = self.level(node.value, scope)
        if node.attr == "type" and (owner >= Level.CUDA or scope.host.has_sign):
            return max(known, owner, Level.MAYBE)
        return max(known, Level.MAYBE if owner >= Level.MAYBE and node.attr != "index" else Level.NONE)

    def _call_level(self, call: ast.Call, scope: Scope) -> Level:
        function = call.func
        is_method = isinstance(function, ast.Attribute)
        name = getattr(function, "attr" if is_method else "id", "")
        if is_device_name(name) or (is_method and name == "type" and not call.args and not call.keywords):
            return Level.SURE
        if name == "super" and scope.host.receiver:
            return self.variables.level(scope.host.receiver, scope)
        if moves_a_tensor(call) or name in (_READ_A_TENSOR if is_method else NUMBERS):
            return Level.NONE
        if name in ("get", "getattr") and any(map(is_device_key, call.args)):
            return Level.SURE
        if (
            name == "getattr"
            and scope.host.has_sign
            and any(getattr(each, "value", "") == "type" for each in call.args)
        ):
            return Level.MAYBE
        passed = passed_values(call)
        if self.variables.learned.get(f"{name}(") is Level.NONE:  # as in `predict(model, device)`
            passed = [each for each in passed if not is_named_device(each)]
        given = self.highest(passed, scope)
        if (not is_method and name in _SAME_VALUE) or path_of(function) == "re.compile":
            return given
        owner = self.level(function.value, scope) if isinstance(function, ast.Attribute) else Level.NONE
        if owner >= Level.CUDA and name in _SAME_VALUE_METHODS:
            return owner
        returned = self.level(function, scope)
        if returned not in (Level.CUDA, Level.SURE):
            is_carrier = self.variables.learned.get(name) is Level.CARRIES
            returned = Level.CARRIES if is_carrier else Level.NONE
        return max(returned, Level.MAYBE if max(given, owner) >= Level.MAYBE else Level.NONE)
