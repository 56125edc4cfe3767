"""Finds the notebook cell behind a piece of compiled code. IPython is used only if it is already running."""

import linecache
import re
import sys
from typing import Any, NamedTuple


class Cell(NamedTuple):
    number: int
    lines: list[str]
    """As the user typed them."""
    offset: int
    """What to add to a compiled line's number to get the typed one."""


elsewhere: dict[str, Cell] = {}
"""In a rank, the cells of the notebook that started it, by file name."""


def running_shell() -> Any:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def cell_number(filename: str) -> int | None:
    """The execution count under which IPython compiled this file name. It keeps that in a private table."""
    if filename in elsewhere:
        return elsewhere[filename].number
    compiled = _compiled()
    if filename not in compiled:
        return None
    return compiled[filename] if isinstance(compiled[filename], int) else _number_in_ipython_7(filename)


def _compiled() -> dict[str, Any]:
    """IPython 7's table has the same file names, but holds their text in place of their numbers."""
    shell = running_shell()
    return getattr(shell.compile, "_filename_map", getattr(linecache, "_ipython_cache", {})) if shell else {}


def _number_in_ipython_7(filename: str) -> int:
    """A terminal's file names hold the number. A kernel's do not, so the text is looked up in the history."""
    if found := re.match(r"<ipython-input-([0-9]+)-", filename):
        return int(found[1])
    shell, compiled = running_shell(), "".join(linecache.getlines(filename)).rstrip()
    history = shell.history_manager
    latest_first = range(len(history.input_hist_raw) - 1, 0, -1)
    for number in latest_first:
        if history.input_hist_parsed[number].rstrip() == compiled:
            return number
        typed = history.input_hist_raw[number].strip()
        is_body = typed.startswith("%%") and ".run_cell_magic(" not in compiled
        if is_body and _ends_alike(typed.split("\n"), compiled.split("\n")):
            return number
    return shell.execution_count


def all_cells() -> dict[str, Cell]:
    return {filename: cell for filename in list(_compiled()) if (cell := cell_of(filename))}


def cell_of(filename: str) -> Cell | None:
    number = cell_number(filename)
    if number is None or filename in elsewhere:
        return elsewhere.get(filename)
    compiled = "".join(linecache.getlines(filename)).rstrip().split("\n")
    history = running_shell().history_manager
    # A magic such as %%capture compiles its body apart, under its own cell's count or the next.
    for candidate in (number, number - 1):
        if not 0 < candidate < len(history.input_hist_raw):
            continue
        typed = history.input_hist_raw[candidate].rstrip().split("\n")
        if candidate == number and history.input_hist_parsed[number].rstrip().split("\n") == compiled:
            return Cell(number, typed, leading_blanks(typed))
        if typed[leading_blanks(typed)].startswith("%%") and _ends_alike(typed, compiled):
            return Cell(candidate, typed, len(typed) - len(compiled))
    return Cell(number, compiled, 0)


def leading_blanks(lines: list[str]) -> int:
    """IPython drops these before it compiles."""
    return next((index for index, line in enumerate(lines) if line.strip()), 0)


def _ends_alike(typed: list[str], compiled: list[str]) -> bool:
    pairs = zip(reversed(typed), reversed(compiled), strict=False)
    return len(typed) >= len(compiled) and all(
        mine.strip() == theirs.strip() or not theirs.strip() or "get_ipython()" in theirs for mine, theirs in pairs
    )
