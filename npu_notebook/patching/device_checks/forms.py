"""Builds the rewritten form of each kind of expression.

Each becomes `REWRITTEN if <the transfer is on> else ORIGINAL`. The test reads a flag from `builtins`, so the code needs
no new global, and runs as plain Python after `off` and in a process that does not have this package.
"""

import ast
import copy
import functools
from typing import Any

from npu_notebook.catalog.packages import CUDA_ONLY

HELPERS, FLAG = "__npu_checks__", "__npu_checks_on__"
"""The names in `builtins` that rewritten code reads."""

# A builtin's `__self__` is the one way to the builtins module that both cloudpickle and dynamo can follow.
_IS_ON = "getattr(__build_class__.__self__, {!r}, False)"
COMPARISONS = {ast.Eq: "equal", ast.NotEq: "differs", ast.In: "within", ast.NotIn: "within"}


def pattern_texts(node: ast.Match) -> tuple[str, ...]:
    parts = (part for case in node.cases for part in ast.walk(case.pattern))
    return tuple(part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str))


def cuda_packages(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    else:
        modules = [node.module] if node.module and not node.level else []
    return [package for module in modules if (package := module.partition(".")[0]) in CUDA_ONLY]


def comparison(node: ast.Compare) -> ast.expr:
    if len(node.ops) > 1:
        first, *others = (helper(each, "Link", each) for each in (node.left, *node.comparators))
        return changed(node, left=first, comparators=others)
    call = helper(node, COMPARISONS[type(node.ops[0])], node.left, node.comparators[0])
    return ast.copy_location(ast.UnaryOp(ast.Not(), call), node) if isinstance(node.ops[0], ast.NotIn) else call


def method_as_helper(call: Any) -> ast.expr:
    """`text.method(x)` as `method(text, x)`."""
    return helper(call, call.func.attr, call.func.value, *call.args)


def picked_call(places: Any, variables: list[ast.expr], call: ast.Call) -> ast.expr:
    """`f(x)` as `pick(f, places, x)(x)`."""
    return changed(call, func=helper(call.func, "pick", call.func, constant(call, places), *variables))


def constant(at: ast.AST, value: Any) -> ast.Constant:
    return ast.copy_location(ast.Constant(value), at)


def match_as_cuda(node: ast.Match) -> ast.stmt:
    texts = constant(node.subject, pattern_texts(node))
    return changed(node, subject=while_on(helper(node.subject, "subject", node.subject, texts), node.subject))


def announced_import(node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
    notices = [helper(node, "imports", constant(node, name)) for name in cuda_packages(node)]
    nothing = constant(node, None)
    return [*(ast.copy_location(ast.Expr(while_on(notice, nothing)), node) for notice in notices), node]


def announced_assignment(node: Any) -> ast.stmt:
    """`owner.name = device` as `receiver(owner, "name").name = device`, and the like for an item."""
    (target,) = node.targets
    owner = helper(target.value, "receiver", target.value, constant(target, getattr(target, "attr", None)))
    return changed(node, targets=[changed(target, value=while_on(owner, target.value))])


def by_arguments(rewritten: Any, usual: Any, parameters: list[str]) -> Any:
    """One function that runs the body of `rewritten` if these parameters hold a device, and else that of `usual`."""
    start = _place(ast.Constant(False), rewritten.lineno, 0)
    names = [ast.copy_location(ast.Name(name, ast.Load()), start) for name in parameters]
    test = while_on(helper(start, "handed", *names), start)
    if isinstance(rewritten, ast.Lambda):
        return changed(rewritten, body=ast.copy_location(ast.IfExp(test, rewritten.body, usual.body), start))
    return changed(rewritten, body=[ast.copy_location(ast.If(test, rewritten.body, usual.body), start)])


def while_on(rewritten: ast.expr, original: ast.expr) -> ast.expr:
    return ast.copy_location(ast.IfExp(_is_on(original.lineno), rewritten, original), original)


def flag_test(flag: str) -> ast.expr:
    return ast.parse(_IS_ON.format(flag), mode="eval").body


@functools.lru_cache(maxsize=1)
def _is_on(line: int) -> ast.expr:
    test = flag_test(FLAG)
    for part in ast.walk(test):
        _place(part, line, 0)
    return test


def helper(at: Any, name: str, *arguments: ast.expr) -> ast.Call:
    owner = _place(ast.Name(HELPERS, ast.Load()), at.lineno, at.col_offset)
    function = _place(ast.Attribute(owner, name, ast.Load()), at.lineno, at.col_offset)
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


def _place(node: Any, line: int, column: int) -> Any:
    """Python reports a method call at the line where the method's name ends, so an added name takes no room."""
    if "lineno" in node._attributes:
        node.lineno = node.end_lineno = line
        node.col_offset = node.end_col_offset = column
    return node


def changed(node: Any, **fields: Any) -> Any:
    new = copy.copy(node)
    vars(new).update(fields)
    return new
