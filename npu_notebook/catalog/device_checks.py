"""The forms that a check on a device may take. The transfer and the porter both follow them."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

DERIVING_METHODS = frozenset(
    "casefold format lower lstrip partition replace rpartition rsplit rstrip split strip upper".split()
)
"""These make another string, or a list, from a device's name: `str(device).split(":")`."""

SEEKING_METHODS = frozenset("count endswith find index lstrip removeprefix replace split startswith strip".split())
"""These look for their first argument in a device's name: `str(device).startswith("cuda")`."""

SEARCHES = SEEKING_METHODS | frozenset(
    """assertEqual assertIn assertNotEqual assertNotIn assertRegex difference findall fnmatch fullmatch get intersection
    isdisjoint issubset issuperset match search sub""".split()
)
"""A call of one of these is a check, as a comparison is."""
_SET_OPERATORS = (ast.BitAnd, ast.BitXor, ast.Sub)
_BUILDERS = frozenset("all any dict frozenset len list next repr set sorted str tuple".split())


def is_check(node: ast.AST) -> bool:
    """A comparison, a set operation, a lookup or a search."""
    match node:
        case ast.BinOp(op=operator):
            return isinstance(operator, _SET_OPERATORS)
        case ast.Call(func=ast.Attribute(attr=method)):
            return method in SEARCHES
        case ast.Subscript(slice=key, ctx=ast.Load()):
            return not isinstance(key, ast.Slice)
    return isinstance(node, ast.Compare)


def operands(node: ast.AST) -> Iterator[ast.expr]:
    """The variables, constants and other calls from which the expression builds its texts and containers."""
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr="get")):
            parts: Iterable[Any] = [owner, *node.args[:1]]
        case ast.Dict(keys=keys):
            parts = filter(None, keys)
        case ast.Call(func=ast.Attribute(attr="device"), args=[ast.Constant() as name, *_]):
            parts = [name]
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in SEARCHES | DERIVING_METHODS | {"join"}:
            parts = [owner, *node.args, *(each.value for each in node.keywords)]
        case ast.Call(func=ast.Name(id=name)) if name in _BUILDERS:
            parts = node.args
        case ast.FormattedValue(value=value):
            parts = [value]
        case ast.Name() | ast.Attribute() | ast.Call() | ast.Constant() | ast.Lambda() | ast.Await() | ast.NamedExpr():
            yield node
            return
        case _:
            parts = ast.iter_child_nodes(node)
    for part in parts:
        yield from operands(part)
