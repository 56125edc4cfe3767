"""Reads a syntax tree once: its scopes, which values are given to which names, and the nodes that could be checks."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from npu_notebook.patching.device_checks.bindings import added_by, assigned_by, passed_names
from npu_notebook.patching.device_checks.signs import is_cuda_text, is_device_name

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

_NOT_CODE = frozenset({"annotation", "returns", "pattern", "type_params", "ctx", "format_spec"})
"""Annotations may be kept as text, and the others can hold no call."""


@dataclass(eq=False)
class Scope:
    kind: Literal["module", "class", "function", "inline"]
    """`inline` is a lambda or a comprehension, which counts as part of the code around it."""
    parent: Scope | None = None
    name: str = ""
    names: set[str] = field(default_factory=set)
    """Those that it binds."""
    outer_names: set[str] = field(default_factory=set)
    """Those that it declares `global` or `nonlocal`."""
    parameters: set[str] = field(default_factory=set)
    receiver: str | None = None
    """A method's first parameter."""
    has_sign: bool = False

    @property
    def host(self) -> Scope:
        """The function, class or module whose code this is."""
        return self.parent.host if self.kind == "inline" and self.parent else self

    def owner_of(self, name: str) -> Scope:
        """The scope whose variable the name means here."""
        scope = self
        while scope.parent is not None:
            visible = scope is self or scope.kind != "class"
            if visible and name in scope.names and name not in scope.outer_names:
                break
            scope = scope.parent
        return scope


class Binding(NamedTuple):
    path: str
    """A name, with any attributes: `self.kind`. A function's name stands for its results."""
    scope: Scope
    value: ast.expr
    value_scope: Scope


def code_fields(node: ast.AST) -> Iterable[tuple[str, Any]]:
    return ((name, getattr(node, name, None)) for name in node._fields if name not in _NOT_CODE)


class Survey:
    def __init__(self, tree: ast.AST) -> None:
        self.module = Scope("module")
        self.scopes: dict[ast.AST, Scope] = {}
        """The scope that each function, class and comprehension opens."""
        self.bindings: list[Binding] = []
        self.candidates: list[tuple[ast.AST, Scope]] = []
        self.imported: dict[str, str] = {}
        """The names that imports bind, each with the name that it has where it comes from."""
        self._read(tree, self.module)

    def _read(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                scope.names.add(node.id)
            scope.host.has_sign |= is_device_name(node.id)
        elif isinstance(node, ast.Constant):
            scope.host.has_sign |= is_cuda_text(node.value)
        elif isinstance(node, Function):
            self._read_function(node, scope)
        elif isinstance(node, ast.ClassDef):
            scope.names.add(node.name)
            self._read_all([*node.decorator_list, *node.bases, *node.keywords], scope)
            self._read_all(node.body, self._open(node, Scope("class", scope, node.name)))
        else:
            if isinstance(node, Comprehension):
                scope = self._open(node, Scope("inline", scope))
            self._note(node, scope)
            for _, value in code_fields(node):
                self._read_all(value if isinstance(value, list) else [value], scope)
            if isinstance(node, ast.Call):
                self._bind_callbacks([*node.args, *(each.value for each in node.keywords)], scope)

    def _bind_callbacks(self, arguments: list[ast.expr], scope: Scope) -> None:
        """In `filter(lambda k: ..., kinds)`, the lambda may get whatever stands beside it."""
        for callback in arguments:
            for parameter in callback.args.args if isinstance(callback, ast.Lambda) else ():
                self.bindings += [Binding(parameter.arg, self.scopes[callback], each, scope) for each in arguments]

    def _read_all(self, nodes: Iterable[Any], scope: Scope) -> None:
        for node in nodes:
            if isinstance(node, ast.AST):
                self._read(node, scope)

    def _open(self, node: ast.AST, scope: Scope) -> Scope:
        self.scopes[node] = scope
        return scope

    def _read_function(self, node: Function, outer: Scope) -> None:
        given = node.args
        positional = [*given.posonlyargs, *given.args]
        self._read_all([*given.defaults, *given.kw_defaults], outer)
        if isinstance(node, ast.Lambda):
            scope, body = Scope("inline", outer), [node.body]
        else:
            scope, body = Scope("function", outer, node.name), node.body  # type: ignore[assignment]
            outer.names.add(node.name)
            self._read_all(node.decorator_list, outer)
            if outer.kind == "class" and positional:
                scope.receiver = positional[0].arg
        scope.parameters = {each.arg for each in (*positional, *given.kwonlyargs, given.vararg, given.kwarg) if each}
        scope.names |= scope.parameters
        defaults = [
            *zip(reversed(positional), reversed(given.defaults), strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        self.bindings += [Binding(parameter.arg, scope, value, outer) for parameter, value in defaults if value]
        self._read_all(body, self._open(node, scope))

    def _note(self, node: ast.AST, scope: Scope) -> None:
        match node:
            case ast.Attribute(attr=name):
                scope.host.has_sign |= is_device_name(name)
                if name == "type":
                    self.candidates.append((node, scope))
                return
            case ast.Call() | ast.Compare() | ast.Subscript() | ast.JoinedStr() | ast.Match() | ast.Assign():
                self.candidates.append((node, scope))
            case ast.BinOp(op=ast.Add() | ast.Mod() | ast.BitAnd() | ast.BitXor() | ast.Sub()):
                self.candidates.append((node, scope))
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                self.candidates.append((node, scope))
                names = {alias.asname or alias.name.partition(".")[0]: alias.name for alias in aliases}
                scope.names.update(names)
                self.imported.update(names)
            case ast.Return(value=ast.expr() as value) | ast.Yield(value=ast.expr() as value) | ast.YieldFrom(value):
                self._bind_result(scope, value, *passed_names(value))
            case ast.Raise(exc=ast.expr() as error):
                self._bind_result(scope, *passed_names(error))
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                scope.outer_names.update(names)
        for path, value in assigned_by(node):
            self.bindings.append(Binding(path, scope, value, scope))
            if isinstance(node, ast.Match | ast.Try):  # these bind names that are no `Name` in the tree
                scope.names.add(path)
        for path, value in added_by(node):
            self.bindings.append(Binding(path, scope, value, scope))
            if path in scope.parameters and path != scope.receiver:  # filling the caller's list is giving a result
                self._bind_result(scope, value)

    def _bind_result(self, scope: Scope, *values: ast.expr) -> None:
        if scope.kind == "function" and scope.parent is not None:
            self.bindings += [Binding(scope.name, scope.parent, value, scope) for value in values]
