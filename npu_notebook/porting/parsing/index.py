"""The nodes of the cells that share a namespace: by type, and each with its parent."""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from npu_notebook.porting.parsing.syntax import Code

Node = TypeVar("Node", bound=ast.AST)
_WITHOUT_NODES = {"ctx", "op", "ops", "id", "attr", "arg", "asname", "module", "level", "type_comment", "conversion"}
_CHILD_FIELDS = {
    kind: tuple(name for name in kind._fields if name not in _WITHOUT_NODES)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}


def _children(node: ast.AST) -> list[ast.AST]:
    found = []
    for field in _CHILD_FIELDS[type(node)]:
        value = getattr(node, field)
        if type(value) is list:
            found += value
        else:
            found.append(value)
    return [child for child in found if type(child) in _CHILD_FIELDS]


_CHILDREN: dict[type, Callable[[Any], Sequence[ast.AST]]] = {
    **dict.fromkeys(_CHILD_FIELDS, _children),
    **dict.fromkeys((ast.Tuple, ast.List), operator.attrgetter("elts")),
    **dict.fromkeys((ast.Expr, ast.keyword), lambda node: (node.value,)),
    **dict.fromkeys((ast.Import, ast.ImportFrom), operator.attrgetter("names")),
    ast.Module: operator.attrgetter("body"),
    ast.BinOp: operator.attrgetter("left", "right"),
    ast.Subscript: operator.attrgetter("value", "slice"),
    ast.Assign: lambda node: (*node.targets, node.value),
    ast.Return: lambda node: (node.value,) if node.value else (),
    ast.arg: lambda node: (node.annotation,) if node.annotation else (),
    ast.alias: lambda node: (),
}
"""The common kinds have a shorter way to the same answer."""


class Index:
    def __init__(self, codes: Sequence[Code]) -> None:
        self.codes = codes
        self.parents: dict[ast.AST, Any] = {}
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        self._codes = {code.tree: code for code in codes}
        self.names_read: dict[str, list[ast.Name]] = defaultdict(list)
        self.names_written: dict[str, list[Any]] = defaultdict(list)
        self.attributes_read: dict[str, list[ast.Attribute]] = defaultdict(list)
        self.attributes_written: list[ast.Attribute] = []
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)
        """By the last name of the function."""
        self.texts: list[Any] = []
        """The string literals."""
        self._walk()

    def _walk(self) -> None:
        """A scan spends most of its own time here, so each node is visited once, and the commonest kinds come first."""
        parents, by_type, names_read, attributes_read = (
            self.parents,
            self._by_type,
            self.names_read,
            self.attributes_read,
        )
        name, constant, attribute, call, load = ast.Name, ast.Constant, ast.Attribute, ast.Call, ast.Load
        nodes: list[Any] = list(self._codes)
        for node in nodes:
            kind = type(node)
            if kind is name:
                (names_read if type(node.ctx) is load else self.names_written)[node.id].append(node)
            elif kind is attribute:
                (attributes_read[node.attr] if type(node.ctx) is load else self.attributes_written).append(node)
                child = node.value
                parents[child] = node
                nodes.append(child)
            elif kind is constant:
                if type(node.value) is str:
                    self.texts.append(node)
            elif kind is call:
                by_type[call].append(node)
                function = node.func
                self.calls[function.attr if type(function) is attribute else last_name(function)].append(node)
                for child in (function, *node.args, *node.keywords):
                    parents[child] = node
                    nodes.append(child)
            else:
                by_type[kind].append(node)
                for child in _CHILDREN[kind](node):
                    parents[child] = node
                    nodes.append(child)

    def nodes(self, kind: type[Node]) -> list[Node]:
        """Not for names, attributes and constants, which have tables of their own."""
        return self._by_type[kind]

    def attributes(self, name: str) -> list[ast.Attribute]:
        """Those of this name that are read."""
        return self.attributes_read.get(name, [])

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(above for above in (node, *self.ancestors(node)) if isinstance(above, ast.stmt))

    def call_of(self, node: ast.AST) -> ast.Call | None:
        """The call in which `node` is the function."""
        parent = self.parents.get(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def code(self, node: Any) -> Code:
        while node in self.parents:
            node = self.parents[node]
        return self._codes[node]

    def span(self, node: ast.AST) -> tuple[int, int]:
        return self.code(node).span(node)

    def text(self, node: ast.AST) -> str:
        code = self.code(node)
        return code.text[slice(*code.span(node))]

    def position(self, node: Any) -> tuple[int, int]:
        """For telling which of two nodes runs first."""
        return self.code(node).cell.number or 0, node.lineno


def string(node: ast.AST | None) -> str | None:
    """The value of a string literal."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def last_name(node: ast.AST | None) -> str:
    """`c` for `a.b.c`, and for `c` alone."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def is_simple(node: ast.AST) -> bool:
    """Whether an expression can be written twice: it is short, and evaluating it does nothing."""
    while isinstance(node, ast.Attribute) or (isinstance(node, ast.Subscript) and is_simple(node.slice)):
        node = node.value
    return isinstance(node, ast.Name | ast.Constant)


def unpacks(call: ast.Call) -> bool:
    """Whether the call has arguments that cannot be seen."""
    return any(isinstance(given, ast.Starred) for given in call.args) or any(not k.arg for k in call.keywords)
