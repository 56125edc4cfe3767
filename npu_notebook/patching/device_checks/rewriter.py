"""Chooses the expressions to rewrite, and rewrites them. The tree that it is given stays as it is."""

import ast
import builtins
import functools
import re
from collections.abc import Callable
from typing import Any

from npu_notebook.catalog.device_checks import DERIVING_METHODS, SEEKING_METHODS, is_check, operands
from npu_notebook.patching.device_checks import forms
from npu_notebook.patching.device_checks.bindings import is_named_device
from npu_notebook.patching.device_checks.flow import NUMBERS, Flow, moves_a_tensor
from npu_notebook.patching.device_checks.passed_devices import describe
from npu_notebook.patching.device_checks.scopes import Scope, code_fields
from npu_notebook.patching.device_checks.signs import is_cuda_text
from npu_notebook.patching.device_checks.values import Level

_CUDA, _NPU = re.compile("cuda|nccl", re.IGNORECASE), re.compile(r"(?<![a-z])(?:npu|hccl)", re.IGNORECASE)


def rewrite(node: Any, flow: Flow) -> Any:
    """The node with its checks rewritten, or the node itself if it has none. It is part of the tree of `flow`."""
    flow.follow_assignments()
    plan = _Plan(flow)
    return plan.apply(node) if plan.steps or plan.spelled else node


class _Plan:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.steps: dict[ast.AST, Callable[[Any], Any]] = {}
        """For each node to rewrite, the function that makes the new one from a copy with rewritten children."""
        self.spelled: set[ast.AST] = set()
        """The operands of checks that name CUDA. There an NPU and its name are spelled as CUDA's."""
        self._wanted: set[ast.AST] = set()
        """Expressions whose value may reach a check."""
        called = {node.func for node, _ in flow.survey.candidates if isinstance(node, ast.Call)}
        for node, scope in flow.survey.candidates:
            if node not in called and (step := self._step_for(node, scope)):
                self.steps[node] = step
            if is_check(node):
                self._spell_operands(node, scope)
        for node, _ in flow.survey.candidates:
            if node in self._wanted and node not in called and (step := _name_reader(node)):
                self.steps[node] = step

    def apply(self, node: Any, is_on: bool = False) -> Any:
        """`is_on` says that an expression around this one has already tested whether the transfer is on."""
        if isinstance(node, list):
            items = [self.apply(item, is_on) for item in node]
            if all(new is old for new, old in zip(items, node, strict=True)):
                return node
            return [each for item in items for each in (item if isinstance(item, list) else [item])]
        if not isinstance(node, ast.AST):
            return node
        is_guarded = self._is_check(node)
        inside = (is_on or is_guarded) and not isinstance(node, ast.Lambda | ast.GeneratorExp)  # these run later
        changes = {name: new for name, old in code_fields(node) if (new := self.apply(old, inside)) is not old}
        new = forms.changed(node, **changes) if changes else node
        if node in self.steps:
            new = self.steps[node](new)
        if node in self.spelled:
            new = forms.helper(node, "spelled", new)
        return forms.while_on(new, node) if is_guarded and not is_on else new  # type: ignore[arg-type]

    def _is_check(self, node: ast.AST) -> bool:
        if isinstance(node, ast.BoolOp):  # one test for all its checks makes less code to load
            return all(map(self._is_check, node.values))
        return isinstance(node, ast.expr) and (node in self.steps or node in self.spelled)

    def _spell_operands(self, check: Any, scope: Scope) -> None:
        """Unless the check knows the NPU. A rewritten comparison or lookup sees to its direct operands itself."""
        parts = [each for each in operands(check) if isinstance(getattr(each, "ctx", None), ast.Load | None)]
        texts = " ".join(each.value for each in parts if isinstance(each, ast.Constant) and isinstance(each.value, str))
        if _NPU.search(texts) or not (
            _CUDA.search(texts) or any(self.flow.level(each, scope) is Level.CUDA for each in parts)
        ):
            return
        given = (
            {*ast.iter_child_nodes(check), *getattr(check, "args", ())}
            if check in self.steps and not _is_pick(self.steps[check])
            else set()
        )
        wanted = [
            each
            for each in parts
            if each not in given and _could_be_device(each) and not isinstance(each, ast.Constant)
        ]
        self._want_names(scope, *wanted)
        self.spelled.update(each for each in wanted if self.flow.level(each, scope) is not Level.CUDA)

    def _step_for(self, node: ast.AST, scope: Scope) -> Callable[[Any], Any] | None:
        if _name_reader(node) and self._involved(scope, node, *operands(node)):
            self._wanted.add(node)
        match node:
            case ast.Compare():
                return self._for_comparison(node, scope)
            case ast.Call():
                return self._for_call(node, scope)
            case ast.Subscript(value=table, slice=key, ctx=ast.Load()) if self._is_lookup(table, key, scope):
                return lambda new: forms.helper(new, "item", new.value, new.slice)
            case ast.Assign(targets=[ast.Attribute() | ast.Subscript()], value=value):
                return forms.announced_assignment if self.flow.level(value, scope) is Level.SURE else None
            case ast.Match() if any(map(is_cuda_text, forms.pattern_texts(node))):
                self._want_names(scope, node.subject)
                return forms.match_as_cuda
            case ast.Import() | ast.ImportFrom() if forms.cuda_packages(node):
                return forms.announced_import
        return None

    def _for_comparison(self, node: ast.Compare, scope: Scope) -> Callable[[Any], Any] | None:
        sides = [node.left, *node.comparators]
        kinds = {type(operator) for operator in node.ops}
        is_equality = kinds <= {ast.Eq, ast.NotEq} or (len(node.ops) == 1 and kinds <= forms.COMPARISONS.keys())
        if not is_equality or sum(map(_could_be_device, sides)) < 2 or not self._involved(scope, *sides):
            return None
        self._want_names(scope, *sides)
        return forms.comparison

    def _for_call(self, call: ast.Call, scope: Scope) -> Callable[[Any], Any] | None:
        function, plain = call.func, not call.keywords and not any(isinstance(each, ast.Starred) for each in call.args)
        if isinstance(function, ast.Attribute) and call.args:
            method, text, first = function.attr, function.value, call.args[0]
            is_prefix = method == "startswith" and len(call.args) == 1 and _could_be_device(first)
            if plain and is_prefix and self._involved(scope, text, first):
                self._want_names(scope, text, first)
                return forms.method_as_helper
            if plain and method == "get" and self._is_lookup(text, first, scope):
                return forms.method_as_helper
        if self._may_reach_user_code(call, scope) and (described := describe(call, self.flow, scope)):
            given = [*call.args, *(each.value for each in call.keywords)]
            self._want_names(scope, *(each for each in given if self._involved(scope, each)))
            return functools.partial(forms.picked_call, *described)
        return None

    def _may_reach_user_code(self, call: ast.Call, scope: Scope) -> bool:
        if isinstance(call.func, ast.Name):
            name = call.func.id
            has_callback = name in ("filter", "map") or any(each.arg == "key" for each in call.keywords)
            return has_callback or name in scope.owner_of(name).names or not hasattr(builtins, name)
        method = getattr(call.func, "attr", "")
        return not moves_a_tensor(call) and method not in DERIVING_METHODS | SEEKING_METHODS

    def _is_lookup(self, table: ast.expr, key: ast.expr, scope: Scope) -> bool:
        if isinstance(key, ast.Constant | ast.Slice | ast.Tuple) or not _could_be_device(key):
            return False
        found = self.flow.level(key, scope) >= Level.MAYBE or (
            self._involved(scope, table) and _name_reader(key) is not None
        )
        if found:
            self._want_names(scope, key)
        return found

    def _involved(self, scope: Scope, *nodes: Any) -> bool:
        return self.flow.highest(nodes, scope) >= Level.CUDA

    def _want_names(self, scope: Scope, *operands: ast.expr) -> None:
        """What gives a checked operand its text may read it off a device: `kind = str(d)`, then `kind == "cuda"`."""
        pending = [(operand, scope) for operand in operands]
        while pending:
            operand, scope = pending.pop()
            for node in ast.walk(operand) if operand not in self._wanted or operand in operands else ():
                if node not in self._wanted and isinstance(node, ast.expr):
                    self._wanted.add(node)
                    pending += [(each.value, each.value_scope) for each in self.flow.assigned_to(node, scope)]


def _name_reader(node: ast.AST) -> Callable[[Any], ast.expr] | None:
    """The step for an expression that can read a device's name, so that the name is recognised later."""
    match node:
        case ast.Attribute(attr="type", ctx=ast.Load()):
            return lambda new: forms.helper(new, "type_of", new.value)
        case ast.Call(func=ast.Name(id="str" | "repr"), args=[value], keywords=[]) if not isinstance(
            value, ast.Starred
        ):
            return lambda new: forms.helper(new, "text", new.func, *new.args)
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value="type"), *_], keywords=[]):
            return lambda new: forms.helper(new, "attribute", new.func, *new.args)
        case ast.Call(func=ast.Attribute(attr=method), args=[ast.Constant(value=":"), *_], keywords=[]):
            if method in ("partition", "rsplit", "split"):
                return lambda new: forms.helper(
                    new, "first_part", new.func.value, forms.constant(new, method), *new.args
                )
        case (
            ast.JoinedStr() | ast.BinOp(op=ast.Add() | ast.Mod()) | ast.Call(func=ast.Attribute(attr="format" | "join"))
        ):
            if any(getattr(each, "attr", "") == "type" or is_named_device(each) for each in operands(node)):
                return lambda new: forms.helper(new, "built", new)
    return None


def _could_be_device(node: ast.expr) -> bool:
    """False where the spelling settles it, as for a number or `"cpu"`."""
    match node:
        case ast.Constant(value=value):
            return isinstance(value, str) and ("cuda" in value.lower() or is_cuda_text(value))
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts):
            return any(map(_could_be_device, parts))
        case ast.Call(func=ast.Name(id=name)):
            return name not in NUMBERS
    return not isinstance(node, ast.Compare | ast.UnaryOp | ast.Lambda)


def _is_pick(step: Callable[[Any], Any]) -> bool:
    return isinstance(step, functools.partial)
