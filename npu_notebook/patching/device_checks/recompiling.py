"""Compiles one function again by itself, as code that fits the original's closure."""

import __future__

import ast
import functools
import warnings
import weakref
from types import CodeType
from typing import Any

from npu_notebook.patching.device_checks.flow import Flow
from npu_notebook.patching.device_checks.forms import by_arguments, changed
from npu_notebook.patching.device_checks.instrumenting import instrumented
from npu_notebook.patching.device_checks.rewriter import rewrite
from npu_notebook.patching.device_checks.scopes import Function, Scope, Survey
from npu_notebook.patching.device_checks.sources import definition_of, nested_code
from npu_notebook.patching.device_checks.values import Level, Seeds, learned

_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.comprehension)
_survey = functools.lru_cache(maxsize=2)(Survey)
_twins: dict[int, dict[frozenset[tuple[str, Level]], CodeType | None]] = {}
"""By the id of the original code, whose own hash is slow and is the same for its copy in another file."""


def twin_code(code: CodeType, seeds: frozenset[tuple[str, Level]]) -> CodeType | None:
    """The code rewritten for a call in which these paths hold devices. None if that changes nothing, or cannot be."""
    if id(code) not in _twins:
        weakref.finalize(code, _twins.pop, id(code), None).atexit = False
    known = _twins.setdefault(id(code), {})
    if seeds not in known:
        known[seeds] = _twin_code(code, seeds)
    return known[seeds]


def plain_code(code: CodeType) -> CodeType:
    """A rewritten function's code as Python would have compiled it."""
    is_rewritten = any("__build_class__" in each.co_names for each in (code, *nested_code(code)))
    if not is_rewritten or (found := definition_of(code)) is None:
        return code
    tree, node = found
    return _compile_alone(node, _survey(tree).scopes[node], code) or code


def _twin_code(code: CodeType, seeds: frozenset[tuple[str, Level]]) -> CodeType | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave them when it first compiled the file
            if (found := definition_of(code)) is None:
                return None
            tree, node = found
            scope = _survey(tree).scopes[node]
            rewritten = _rewritten(tree, node, seeds)
            twin = _compile_alone(instrumented(rewritten, code.co_filename), scope, code)
            if twin is None or _bytecode(twin) == _bytecode(code):
                return None
            handed = sorted({path.partition(".")[0] for path, _ in seeds})
            has_loop = any(isinstance(each, _LOOPS) for each in ast.walk(node))  # or looking costs more than it saves
            if not (has_loop and scope.parameters.issuperset(handed)) or scope.outer_names:
                return twin  # a `global` statement cannot stand in two bodies
            both = [instrumented(each, code.co_filename) for each in (rewritten, _rewritten(tree, node, ()))]
            return _compile_alone(by_arguments(both[0], both[1], handed), scope, code)
    except RecursionError:  # the call is already near the limit, or the file is nested very deeply
        return None


def _rewritten(tree: ast.AST, node: Function, seeds: Seeds) -> Function:
    flow = Flow(_survey(tree), learned=learned)
    flow.is_for_twin = True
    flow.seed(flow.survey.scopes[node], seeds)
    return rewrite(node, flow)


def _bytecode(code: CodeType) -> list[bytes]:
    return [each.co_code for each in (code, *nested_code(code))]


def _compile_alone(node: Function, scope: Scope, original: CodeType) -> CodeType | None:
    """In a class named as its own, for private names, inside a function that provides its free variables."""
    while scope.kind != "class" and scope.parent is not None:
        scope = scope.parent
    owner, free = scope.name or "_", [name for name in original.co_freevars if name != "__class__"]
    declaration = "pass" if owner in free else f"global {owner}"
    frame: Any = ast.parse(f"def _({', '.join(free)}):\n {declaration}\n class {owner}: pass")
    frame.body[0].body[1].body = [_without_outer_code(node)]
    flags = original.co_flags & __future__.annotations.compiler_flag
    _, _, code, *_ = nested_code(compile(frame, original.co_filename, "exec", flags, dont_inherit=True))
    if code.co_freevars != original.co_freevars:
        return None
    return _renamed(code, getattr(code, "co_qualname", ""), getattr(original, "co_qualname", ""))


def _without_outer_code(node: Function) -> ast.stmt:
    """Decorators, defaults and annotations ran when the function was defined."""
    given = node.args

    def bare(parameter: ast.arg | None) -> Any:
        return parameter and changed(parameter, annotation=None)

    lists = {name: list(map(bare, getattr(given, name))) for name in ("posonlyargs", "args", "kwonlyargs")}
    parameters = changed(given, **lists, vararg=bare(given.vararg), kwarg=bare(given.kwarg))
    parameters.defaults, parameters.kw_defaults = [], [None] * len(given.kwonlyargs)
    if isinstance(node, ast.Lambda):
        return ast.copy_location(ast.Expr(changed(node, args=parameters)), node)
    return changed(node, args=parameters, decorator_list=[], returns=None, type_params=[])


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    """Python 3.11 keeps a qualified name in the code, and gives it to the functions that the code defines."""
    if not old:
        return code
    constants = tuple(_renamed(each, old, new) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_qualname=code.co_qualname.replace(old, new, 1))
