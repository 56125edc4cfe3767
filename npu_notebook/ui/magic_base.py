"""What all magics share: declared arguments, usage errors, completion, and hooks that end with the extension."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any, NoReturn

from IPython.core.error import TryNext, UsageError
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.magic import Magics
from IPython.core.magic_arguments import ArgDecorator, MagicArgumentParser
from IPython.display import display

from npu_notebook.errors import NpuNotebookError
from npu_notebook.ui.cell import CellBody, came_from_cell
from npu_notebook.ui.view import View


class NpuMagics(Magics):
    """`attach` runs at `%load_ext`; `detach`, then whatever is on `cleanup`, at `%unload_ext`."""

    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.cleanup = contextlib.ExitStack()

    def attach(self) -> None:
        pass

    def detach(self) -> None:
        pass

    def listen(self, event: str, callback: Callable[..., None]) -> None:
        """Follow one of IPython's events, such as `post_run_cell`, while the extension is loaded."""
        self.shell.events.register(event, callback)
        self.cleanup.callback(self.shell.events.unregister, event, callback)

    def after_each_cell(self, callback: Callable[[BaseException | None], None]) -> None:
        """The callback gets the cell's error, if it had one.

        `%run`, and `%time` in IPython 7, print an error and report success. It is then found in `sys.last_value`.
        """
        earlier = 0  # an id, since the error itself would keep its tensors alive

        def before(info: Any) -> None:
            nonlocal earlier
            earlier = id(getattr(sys, "last_value", None))

        def after(result: ExecutionResult | None) -> None:
            error, printed = result.error_in_exec if result else None, getattr(sys, "last_value", None)
            if result and result.success and id(printed) != earlier:
                error = printed
            callback(error)
            before(None)  # a cell inside a cell must not report the error twice

        before(None)
        self.listen("pre_run_cell", before)
        self.listen("post_run_cell", after)

    def body(self, cell: str) -> CellBody:
        """A cell magic's body, compiled and ready to `run`."""
        return CellBody(self.shell, cell)

    def sibling(self, name: str) -> Any:
        """The loaded magics class of this name."""
        return self.shell.magics_manager.registry[name]


class _Parser(MagicArgumentParser):
    def error(self, message: str) -> NoReturn:
        usage = " ".join(self.format_usage().partition("%")[2].split())
        raise UsageError(f"{message}\nUsage: %{usage}")


def split_line(line: str) -> list[str]:
    """Words as a shell would see them, without a trailing comment. A backslash is an ordinary character."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    words = []
    try:
        while not line[lexer.instream.tell() :].lstrip().startswith("#") and (word := lexer.get_token()) is not None:  # type: ignore[attr-defined]
            words.append(word)
    except ValueError:
        raise UsageError(f"A quote is not closed in: {line}") from None
    return words


def arguments(
    *declared: ArgDecorator, split: Callable[[str], list[str]] = split_line
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a magic's arguments, under `@line_magic` or `@cell_magic`. It is then called with them parsed."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        cell_parameter = inspect.signature(method).parameters.get("cell")
        cell_only = cell_parameter is not None and cell_parameter.default is cell_parameter.empty
        name = f"%{method.__name__}" if cell_only else method.__name__
        parser = _Parser(name, description=inspect.getdoc(method))
        parser.allow_abbrev = False
        group = None
        for declaration in declared:
            group = declaration.add_to_parser(parser, group) or group

        @functools.wraps(method)
        def magic(self: NpuMagics, line: str = "", *cell: str, **scope: Any) -> Any:
            __tracebackhide__ = True
            words = split(line)
            if "--help" in words or "-h" in words:
                print(parser.format_help().removeprefix("::").strip("\n"))
                return None
            try:
                result = method(self, parser.parse_args(words), *cell, **scope)
            except NpuNotebookError as error:
                if came_from_cell(error):
                    raise
                raise UsageError(str(error)) from None
            if isinstance(result, View) and _result_is_dropped(self.shell):
                display(result)
            return result

        magic.__doc__ = parser.format_help()
        magic.parser = parser  # type: ignore[attr-defined]
        return magic

    return decorate


def _result_is_dropped(shell: InteractiveShell) -> bool:
    """Whether the running magic is a statement of the user's whose value nothing takes.

    IPython shows only a cell's last value. Elsewhere, the instruction after the call throws the value away.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name not in ("run_line_magic", "run_cell_magic"):
        frame = frame.f_back
    caller = frame.f_back if frame else None
    if caller is None or caller.f_globals is not shell.user_global_ns:
        return False
    following = (each.opname for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti)
    return next(following, None) == "POP_TOP"


def suggest(action_values: Callable[[], Any]) -> Callable[[str], str]:
    """As an argument's `type`: any text is accepted, and Tab offers what `action_values()` returns."""

    def text(value: str) -> str:
        return value

    text.suggestions = action_values  # type: ignore[attr-defined]
    return text


def complete(parser: ArgumentParser, before_cursor: str) -> list[str]:
    """The flags and values that may come next. Raises TryNext where IPython's file names would serve better."""
    words = before_cursor.split()
    typed = "" if before_cursor[-1:].isspace() else words.pop()
    flags = parser._option_string_actions  # argparse has no public list of its arguments

    def values(action: Any) -> list[str]:
        return [str(value) for value in action.choices or getattr(action.type, "suggestions", tuple)()]

    if words and words[-1] in flags and flags[words[-1]].nargs != 0 and not typed.startswith("-"):
        offers = values(flags[words[-1]])
    else:
        positional = [values(action) for action in parser._get_positional_actions()]
        offers = [value for group in positional if not set(group) & set(words) for value in group]
        offers += [*flags, "--help"]
    matches = [offer for offer in offers if offer.startswith(typed)]
    if not matches:
        raise TryNext
    return matches
