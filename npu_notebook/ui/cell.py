"""Runs a cell magic's body so that its value and its errors are as without the magic."""

from __future__ import annotations

import ast
import asyncio
import contextlib
import inspect
import traceback
from collections.abc import Coroutine
from types import CodeType
from typing import TYPE_CHECKING, Any

from npu_notebook.calllog.cells import leading_blanks

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


class CellBody:
    """Compiled when it is made, so that only `run` need be watched. Lines are counted as in the editor."""

    def __init__(self, shell: InteractiveShell, cell: str) -> None:
        __tracebackhide__ = True
        self.shell = shell
        self.number: int = getattr(shell.displayhook.exec_result, "execution_count", None) or shell.execution_count
        above, python = _lines_above(shell, self.number, cell), shell.transform_cell(cell)
        self.source = above + shown_source(cell, python)
        """The text whose lines the line numbers count."""
        python = "\n" * (above.count("\n") + leading_blanks(cell.split("\n"))) + python
        self.filename: str = shell.compile.cache(python, self.number, raw_code=above + cell)

        statements = shell.transform_ast(shell.compile.ast_parse(python, filename=self.filename)).body
        last = statements[-1] if statements else None
        shown = isinstance(last, ast.Expr) and shell.ast_node_interactivity != "none" and not _silenced(python, last)
        self.statements = self._compile(ast.Module(statements[:-1] if shown else statements, []), "exec")
        self.value = self._compile(ast.Expression(last.value), "eval") if shown and last else None

    def run(self) -> Any:
        """The value of the last expression, for the magic to return. The body's errors pass through."""
        __tracebackhide__ = True
        value = None
        try:
            for code in filter(None, (self.statements, self.value)):
                value = eval(code, self.shell.user_global_ns, self.shell.user_ns)
                if code.co_flags & inspect.CO_COROUTINE:
                    value = _wait_for(value)
        except BaseException as error:
            self._start_traceback_at_body(error)
            raise
        return value

    def _compile(self, tree: ast.AST, mode: str) -> CodeType:
        with self.shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if self.shell.autoawait else 0):
            return self.shell.compile(tree, self.filename, mode)

    def _start_traceback_at_body(self, error: BaseException) -> None:
        """Have IPython leave out the frames of the magic, until this cell has ended."""
        below = error.__traceback__
        while below and below.tb_frame.f_code.co_filename != self.filename:
            below = below.tb_next
        if below is None or hasattr(error, "_render_traceback_"):
            return

        def forget() -> None:
            self.shell.events.unregister("post_execute", forget)
            vars(error).pop("_render_traceback_", None)

        self.shell.events.register("post_execute", forget)
        vars(error)["_render_traceback_"] = lambda: self.shell.InteractiveTB.structured_traceback(
            type(error), error, below, tb_offset=0
        )


def _lines_above(shell: InteractiveShell, number: int, body: str) -> str:
    """This magic's own line, and those of the magics around it. Empty where a program called the magic."""
    typed = "".join(shell.history_manager.input_hist_raw[number : number + 1]).rstrip()  # type: ignore[union-attr]
    lines = typed.split("\n")
    above = lines[
        : max(len(lines) - body.rstrip().count("\n") - 1, 0)
    ]  # IPython changes the body's text, not its lines
    return "".join(f"{line}\n" for line in above) if "".join(above).lstrip(" >\n").startswith("%%") else ""


def shown_source(raw: str, python: str) -> str:
    """A cell as it was typed, where IPython's rewriting kept its lines in place; else as it was run."""
    lines = raw.rstrip().split("\n")
    kept = raw.lstrip().startswith("%%") or len(lines) - leading_blanks(lines) == python.rstrip().count("\n") + 1
    return "\n".join(lines) if kept else "\n" * leading_blanks(lines) + python


def came_from_cell(error: BaseException) -> bool:
    """Whether the user's own code raised it, so that it must keep its traceback."""
    return any(frame.f_code is CellBody.run.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


def _silenced(python: str, last: ast.Expr) -> bool:
    lines = python.encode().split(b"\n")  # columns count bytes
    with contextlib.suppress(IndexError, TypeError):  # a transformer may have made the node up
        return lines[last.end_lineno - 1][last.end_col_offset :].lstrip().startswith(b";")  # type: ignore[operator]
    return False


def _wait_for(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """A magic cannot yield to the kernel's event loop, so a top-level `await` gets a loop of its own."""
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(coroutine)
    finally:
        asyncio._set_running_loop(outer)
