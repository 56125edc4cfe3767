"""Compiles the user's code with its device checks rewritten."""

import ast
import warnings
from collections.abc import Mapping
from types import CodeType
from typing import Any, NamedTuple

from npu_notebook.patching.device_checks import instrumenting, sources
from npu_notebook.patching.device_checks.flow import Flow
from npu_notebook.patching.device_checks.installed import without_the_npu
from npu_notebook.patching.device_checks.rewriter import rewrite
from npu_notebook.patching.device_checks.scopes import Survey
from npu_notebook.patching.device_checks.signs import may_have_sign
from npu_notebook.patching.device_checks.values import Learned, Level, learned

_not_yet_run: list[tuple[str, Level]] = []
"""What the last piece of a cell assigns. A magic such as `%%time` compiles its last line before the rest has run."""


class Compiled(NamedTuple):
    code: CodeType
    taught: Learned
    """The names that give a device, for the code that imports this."""


def compile_user_code(
    source: Any,
    filename: str,
    mode: str = "exec",
    flags: int = 0,
    optimize: int = -1,
    namespace: Mapping[str, Any] | None = None,
    imported: Learned | None = None,
) -> Compiled:
    """As `compile`, for text or a tree.

    `namespace` holds the globals that a cell's code will run in. For a file, `imported` is what its imports taught.
    """

    def compiled(what: Any, more_flags: int = 0) -> Any:
        return compile(what, filename, mode, flags | more_flags, dont_inherit=True, optimize=optimize)

    is_tree = isinstance(source, ast.AST)
    taught = imported or {}
    has_sign = is_tree or taught or may_have_sign(source.encode() if isinstance(source, str) else source)
    if not (has_sign or instrumenting.current):
        code = compiled(source)
    else:
        try:
            tree = source if is_tree else compiled(source, ast.PyCF_ONLY_AST)
            tree = without_the_npu(tree)
            if has_sign:
                tree, taught = _rewritten(tree, namespace, taught)
            code = compiled(instrumenting.instrumented(tree, filename))
        except RecursionError:  # Python compiles deeper source text than a tree can be walked
            code = compiled(source)
            if any("device" in each.co_names for each in (code, *sources.nested_code(code))):
                warnings.warn(f"{filename} is nested too deeply for its device checks to be translated.", stacklevel=2)
    sources.keep(filename, source, code)
    return Compiled(code, taught)


def _rewritten(tree: ast.AST, namespace: Mapping[str, Any] | None, imported: Learned) -> tuple[ast.AST, Learned]:
    flow = Flow(Survey(tree), namespace, imported if namespace is None else learned)
    if namespace is not None and isinstance(tree, ast.Expression):
        flow.seed(flow.survey.module, _not_yet_run)
    rewritten = rewrite(tree, flow)
    if namespace is not None:
        _not_yet_run[:] = flow.variables.global_levels()
        learned.clear()  # of the names that this cell defines anew
    learned.update(flow.variables.learned)
    return rewritten, flow.variables.learned
