"""After an error about mixed devices: the variables of the failing line. Nothing of the line is run again."""

import ast
import inspect
import linecache
import re
import traceback
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from npu_notebook.calllog.sites import shown, user_frame
from npu_notebook.diagnostics.expressions import UNKNOWN, look_up

_MIXED = re.compile(
    r"(?:on|at|have) the same device|Input type .* weight type|two different devices"
    r"|invalid gradient .* expected device|must have its parameters and buffers on device"
)


def failing_variables(error: BaseException) -> tuple[str, dict[str, Any]] | None:
    """The user's innermost line and the values that it names; None for any other error."""
    for each in (error, error.__cause__):
        if isinstance(each, RuntimeError) and _MIXED.search(str(each)):
            return _innermost_line(each)
    return None


def _innermost_line(error: BaseException) -> tuple[str, dict[str, Any]] | None:
    found, timed = None, ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        timed = _timed_source(frame) or timed
        if user_frame(frame) is not frame:
            continue
        code = frame.f_code
        if not code.co_filename.startswith("<timed "):
            source = "".join(linecache.getlines(code.co_filename))
        elif code.co_name == "<module>" or f"def {code.co_name}(" in timed:  # not a function of an earlier %%time
            source = timed
        else:
            continue
        if statement := _statement_at(source, line):
            found = _on_one_line(source, statement), statement, frame
    if found is None:
        return None
    text, statement, frame = found
    return text, dict(_named_values(statement, ChainMap(*_scopes(frame, error))))


def _on_one_line(source: str, statement: ast.stmt) -> str:
    """Of a block, only its head."""
    body = getattr(statement, "body", None)
    last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno
    lines = (line.strip() for line in source.split("\n")[statement.lineno - 1 : last])
    return shown(re.sub(r"(?<=[(\[]) | (?=[)\]])", "", " ".join(line for line in lines if not line.startswith("#"))))


def _scopes(frame: FrameType, error: BaseException) -> Iterator[dict[str, Any]]:
    """A comprehension or a lambda shares its line with the function around it, whose variables it may not have."""
    frames = [each for each, _ in traceback.walk_tb(error.__traceback__)]
    for each in frames[frames.index(frame) :: -1]:
        if each is frame or any(constant is frame.f_code for constant in each.f_code.co_consts):
            frame = each
            yield dict(frame.f_locals)
            yield {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
            if not frame.f_code.co_name.startswith("<"):
                return


def _statement_at(source: str, line: int) -> ast.stmt | None:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    around = [
        node for node in ast.walk(tree) if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return around[-1] if around else None


def _timed_source(frame: FrameType) -> str:
    """IPython keeps no source for the body of `%time` or `%%time`, so it is read from the magic's own variable."""
    is_magic = frame.f_code.co_name == "time" and frame.f_globals.get("__name__") == "IPython.core.magics.execution"
    return frame.f_locals.get("expr", "") if is_magic else ""


def _named_values(node: ast.AST, variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for child in ast.iter_child_nodes(node):
        assigned = isinstance(getattr(child, "ctx", None), ast.Store) and isinstance(child, ast.Name)
        if isinstance(child, ast.stmt) or (assigned and not isinstance(node, ast.AugAssign)):
            continue
        value = look_up(child, variables)
        if value is UNKNOWN or inspect.isroutine(value):
            yield from _named_values(child, variables)
        else:
            yield ast.unparse(child), value
