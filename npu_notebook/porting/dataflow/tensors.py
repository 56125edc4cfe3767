"""What the text plainly shows of a tensor: that it is on the CPU, or that it holds integers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npu_notebook.porting.dataflow.words import names_a_device, names_an_index
from npu_notebook.porting.parsing.index import argument, last_name, string
from npu_notebook.porting.parsing.source import Source

_KEEP_DTYPE_AND_DEVICE = frozenset(
    """clone contiguous detach expand flatten permute reshape squeeze sum t transpose unsqueeze view""".split()
)
_CASTS = {"float", "half", "bfloat16"}
_CASTS_TO_INTEGERS = {"byte", "char", "short", "int", "long"}
_INTEGERS = {f"torch.{name}" for name in "uint8 int8 int16 int32 int64 short int long".split()}
_MAX_STEPS = 12


def is_on_cpu(program: Source, tensor: ast.expr) -> bool:
    for node in _history(program, tensor, only_if_certain=True):
        method = last_name(node.func) if isinstance(node, ast.Call) else ""
        if method in ("cpu", "from_numpy") or (method == "to" and string(_device_of(node)) == "cpu"):
            return True
        if method not in (*_KEEP_DTYPE_AND_DEVICE, *_CASTS, *_CASTS_TO_INTEGERS):
            return False
    return False


def holds_integers(program: Source, tensor: ast.expr) -> bool:
    for node in _history(program, tensor, only_if_certain=False):
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.Compare)  # the sum of a comparison is a count
        method, api = last_name(node.func), program.names.api(node.func)
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        if method in _CASTS_TO_INTEGERS or any(program.names.api(each) in _INTEGERS for each in given):
            return True
        if argument(node, None, "dtype"):
            return False
        if api in ("torch.tensor", "torch.as_tensor", "torch.arange"):
            return bool(node.args) and all(map(_is_an_integer, node.args))
        moves = method in ("cuda", "npu") or (method == "to" and len(node.args) < 2 and _device_of(node))
        if not (moves or method in _KEEP_DTYPE_AND_DEVICE):
            return False
    return False


def _history(program: Source, node: ast.expr | None, only_if_certain: bool) -> Iterator[ast.expr]:
    """The calls that made a value, the last one first. It is not certain which of several assignments ran last."""
    names = program.names
    for _ in range(_MAX_STEPS):
        if isinstance(node, ast.Name):
            if only_if_certain and len(names.bindings_in(names.home(node, node.id), node.id)) != 1:
                return
            binding = names.binding(node)
            if isinstance(binding, ast.Name) and program.statement(binding) is program.statement(node):
                binding = names.binding(binding)  # in `x = x.clone()`, the one before the statement's own target
            node = names.assigned(binding)
        elif isinstance(node, ast.Subscript):
            node = node.value
        elif node is not None:
            yield node
            node = node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _device_of(call: ast.expr) -> ast.expr | None:
    """The first argument of `.to()`, if it is plainly a device."""
    first = argument(call, 0, "device") if isinstance(call, ast.Call) else None
    is_named = names_a_device(last_name(first)) or names_an_index(last_name(first))
    return first if is_named or isinstance(first, ast.Constant | ast.JoinedStr) else None


def _is_an_integer(node: ast.expr) -> bool:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return bool(items) and all(map(_is_an_integer, items))
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            return _is_an_integer(left) and _is_an_integer(right)
        case ast.Call(func=function):
            return last_name(function) in ("len", "int", "numel", "size", "get_rank", "get_world_size")
        case ast.Constant(value=value):
            return type(value) is int
    return isinstance(node, ast.Name) and node.id.endswith(("rank", "world_size"))
