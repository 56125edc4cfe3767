"""Which values a piece of syntax gives to which names.

A container is not told apart from its items, nor a function from its results.
"""

import ast
from collections.abc import Iterator

from npu_notebook.patching.device_checks.signs import is_device_name

Given = tuple[str, ast.expr]
"""A path, which is a name with any attributes such as `self.kind`, and a value that it gets."""

_ADDS_ITEMS = frozenset({"add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update"})


def path_of(node: ast.expr) -> str | None:
    """`a.b` for a name with its attributes; None for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = path_of(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def passed_values(call: ast.Call) -> list[ast.expr]:
    """The arguments, except those under a keyword such as `device=`, whose name is a sign where they arrive."""
    return [*call.args, *(each.value for each in call.keywords if not is_device_name(each.arg or ""))]


def passed_names(node: ast.expr) -> list[ast.expr]:
    """The arguments of a call that may read a device's name on the spot: `x.device.type`, `str(device)`."""
    return [each for each in passed_values(node) if _reads_a_name(each)] if isinstance(node, ast.Call) else []


def is_empty_container(node: ast.expr) -> bool:
    match node:
        case ast.List(elts=[]) | ast.Dict(keys=[]):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
            return name == "defaultdict" or (not arguments and name in ("deque", "dict", "list", "set"))
    return False


def assigned_by(node: ast.AST) -> Iterator[Given]:
    """What a statement assigns to names and attributes."""
    match node:
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                yield from _assigned(target, value)
        case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.AugAssign(target=target, value=value):
            yield from _assigned(target, value)
        case ast.NamedExpr(target=target, value=value):
            yield from _assigned(target, value)
        case ast.For(target=target, iter=value) | ast.AsyncFor(target=target, iter=value):
            yield from _assigned(target, value, unpacks=False)
        case ast.comprehension(target=target, iter=value):
            yield from _assigned(target, value, unpacks=False)
        case ast.withitem(optional_vars=ast.expr() as target, context_expr=value):
            yield from _assigned(target, value, unpacks=False)
        case ast.Match(subject=value, cases=cases):
            parts = (part for case in cases for part in ast.walk(case.pattern))
            yield from ((part.name, value) for part in parts if isinstance(part, ast.MatchAs) and part.name)
        case ast.Try(body=body, handlers=handlers) if any(handler.name for handler in handlers):
            calls = [part for statement in body for part in ast.walk(statement) if isinstance(part, ast.Call)]
            yield from ((handler.name, call.func) for handler in handlers if handler.name for call in calls)
        case ast.Call():
            yield from _set_attributes(node)


def added_by(node: ast.AST) -> Iterator[Given]:
    """What a statement puts into containers."""
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _ADDS_ITEMS:
            values = passed_values(node)
        case ast.Assign(targets=[ast.Subscript(value=owner, slice=key), *_]) if not is_device_key(key):
            values = [key, node.value]
        case ast.AugAssign(target=ast.Subscript(value=owner, slice=key)):
            values = [key, node.value]
        case _:
            return
    while isinstance(owner, ast.Subscript):
        owner = owner.value
    for value in values:
        yield from _assigned(owner, value)


def is_named_device(node: ast.expr) -> bool:
    """`device` or `args.device`."""
    return is_device_name((path_of(node) or "").rpartition(".")[2])


def is_device_key(node: ast.expr | None) -> bool:
    """A key such as `"device"` is a sign wherever it is read, so its table need not count as holding a device."""
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and is_device_name(node.value)


def _assigned(target: ast.expr, value: ast.expr, unpacks: bool = True) -> Iterator[Given]:
    if isinstance(target, ast.Tuple | ast.List):
        if unpacks and isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(target.elts):
            for part, item in zip(target.elts, value.elts, strict=True):
                yield from _assigned(part, item)
        # In `model, device = setup()`, the name says which part is the device.
        elif not any(map(is_named_device, target.elts)):
            for part in target.elts:
                yield from _assigned(part, value, unpacks=False)
    elif isinstance(target, ast.Starred):
        yield from _assigned(target.value, value)
    elif path := path_of(target):
        yield path, value


def _set_attributes(call: ast.Call) -> Iterator[Given]:
    match call.func, call.args:
        case ast.Name(id="setattr") | ast.Attribute(attr="__setattr__"), [owner, ast.Constant(value=str(name)), value]:
            yield from _assigned(ast.Attribute(owner, name), value)
        case ast.Attribute(value=ast.Attribute(value=owner, attr="__dict__"), attr="update"), _:
            for each in call.keywords:
                yield from _assigned(ast.Attribute(owner, each.arg), each.value) if each.arg else ()


def _reads_a_name(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(attr="type") | ast.Call(func=ast.Name(id="str")):
            return True
    return False
