"""One cell's syntax tree, and the way from a node back to its text."""

import ast
import bisect
import functools
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from npu_notebook.catalog.ignore_mark import has_ignore_mark
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.files.documents import Cell
from npu_notebook.porting.parsing.lexing import LINE_END, comments, longest_chain
from npu_notebook.porting.parsing.magics import Magic, mask

MAX_CHAIN = 10_000
_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")
_LONE_CR = re.compile(r"\r(?!\n)")
_MAY_HOLD_MAGICS = re.compile(r"\n[ \t]*[%!]")


class Code:
    """A parsed cell. Where it does not parse, `error` says why and the tree is empty."""

    def __init__(self, cell: Cell, is_python: bool = True) -> None:
        self.cell, self.is_python = cell, is_python
        # The patterns for launchers look for LF. Every offset stays as it is in the file.
        self.text = cell.text if is_python else _LONE_CR.sub("\n", cell.text)
        self.magics: list[Magic] = []
        self.error: SyntaxError | None = None
        self.statements = self._parse_cell() if is_python else []
        """The top-level statements. A magic stands there as the number 0."""
        self.tree = ast.Module([*self.statements, *(self._timed_statements() if self.magics else ())], [])

    @functools.cached_property
    def lines(self) -> list[str]:
        return LINE_END.split(self.text)

    @functools.cached_property
    def line_starts(self) -> list[int]:
        return [0, *(end.end() for end in LINE_END.finditer(self.text))]

    @functools.cached_property
    def line_end(self) -> str:
        first = LINE_END.search(self.text)
        return first[0] if first else "\n"

    @functools.cached_property
    def ignored_lines(self) -> set[int]:
        if not has_ignore_mark(self.text):
            return set()
        if not self.is_python:
            return {number for number, line in enumerate(self.lines, 1) if has_ignore_mark(line)}
        return {self.line_at(comment.start()) for comment in comments(self.text) if has_ignore_mark(comment[0])}

    @functools.cached_property
    def prefers_single_quotes(self) -> bool:
        return self.text.count("'") > self.text.count('"')

    @property
    def written_file(self) -> str:
        return self.magics[0].written_file if self.magics else ""

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self.line_starts, offset)

    def end_of_line(self, line: int) -> int:
        return self.line_starts[line - 1] + len(self.lines[line - 1])

    def span(self, node: Any) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def removal(self, start: int, end: int) -> Edit:
        """Takes a statement away, with its lines where it has them to itself at the top level."""
        first, last = self.line_at(start), self.line_at(end)
        rest = self.text[end : self.end_of_line(last)].strip()
        if start > self.line_starts[first - 1] or rest.startswith(";"):
            return Edit(start, end, "pass")
        if rest:
            return Edit(start, self.text.index(rest, end), "")
        return Edit(start, self.line_starts[last] if last < len(self.lines) else len(self.text), "")

    def _offset(self, line: int, column: int) -> int:
        """The parser counts columns in UTF-8 bytes."""
        text = self.lines[line - 1]
        return self.line_starts[line - 1] + (column if text.isascii() else len(text.encode()[:column].decode()))

    def _parse_cell(self) -> list[ast.stmt]:
        masked = bool(self.cell.number and _MAY_HOLD_MAGICS.search("\n" + self.text))  # spares a failed parse
        try:
            if not masked:
                return _parse(self.text)
        except SyntaxError:
            pass
        python, self.magics = mask(self.text)
        try:
            return _parse(python)
        except SyntaxError as error:
            self.error = error
            return []

    def _timed_statements(self) -> list[ast.stmt]:
        statements = []
        for start, text in filter(None, (magic.statement() for magic in self.magics if not self.error)):
            line = self.line_at(start)
            try:
                parsed = _parse(text)
            except SyntaxError as error:
                error.lineno, self.error = line, error
                continue
            column = len(self.text[self.line_starts[line - 1] : start].encode(errors="replace"))
            statements += _moved(parsed, line - 1, column)
        return statements


def parse_cells(cells: Iterable[Cell], is_python: bool = True) -> list[Code]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes in the user's strings are not our news
        return [Code(cell, is_python) for cell in cells]


def _parse(text: str) -> list[ast.stmt]:
    """Raises SyntaxError for whatever the parser refuses."""
    text = LINE_END.sub("\n", text) if "\r" in text else text
    if sys.version_info < (3, 11) and len(text) > MAX_CHAIN and longest_chain(text) > MAX_CHAIN:
        raise SyntaxError("an expression is nested too deeply")  # this parser would overflow the C stack
    indented = bool(_INDENTED.match(text))  # IPython accepts a cell that is indented as a whole
    try:
        body: Any = ast.parse("if 1:\n" + text if indented else text).body
    except (RecursionError, MemoryError):
        raise SyntaxError("an expression is nested too deeply") from None
    except ValueError as error:  # a NUL, or half of a surrogate pair
        raise SyntaxError(str(error)) from None
    except SyntaxError as error:
        error.lineno = error.lineno and error.lineno - indented
        raise
    return _moved([*body[0].body, *body[1:]], -1, 0) if indented else body


def _moved(statements: list[ast.stmt], lines: int, first_line_columns: int) -> list[ast.stmt]:
    node: Any
    for node in ast.walk(ast.Module(statements, [])):
        if hasattr(node, "lineno"):
            if node.lineno == 1:
                node.col_offset += first_line_columns
            if node.end_lineno == 1:
                node.end_col_offset += first_line_columns
            node.lineno, node.end_lineno = node.lineno + lines, node.end_lineno + lines
    return statements


@dataclass(frozen=True)
class Spot:
    """A stretch of a cell."""

    code: Code
    start: int
    end: int
