"""A compiled cell and what it needs of the notebook, in a file that each rank reads."""

import linecache
import pickle
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from npu_notebook.calllog import cells
from npu_notebook.errors import InputError
from npu_notebook.launch.names import needs_of
from npu_notebook.launch.pickling import receive_names, send_names


@dataclass(frozen=True)
class Cell:
    statements: CodeType
    value: CodeType | None


def write_job(path: Path, cell: Cell, namespace: dict[str, Any]) -> None:
    needs = needs_of([code for code in (cell.statements, cell.value) if code])
    if "get_ipython" in needs.names:
        raise InputError("The ranks run plain Python. Move magics and `!` lines to another cell.")
    sources = {name: (cell_text, linecache.getlines(name)) for name, cell_text in cells.all_cells().items()}
    with path.open("wb") as file:
        pickle.dump(sources, file)
        left_out = send_names(cell, needs.names, namespace, file)
    for name, reason in left_out.items():
        if name not in needs.optional:
            raise InputError(
                f"The cell uses `{name}`, which cannot be sent to the ranks ({reason}). Make it in the cell."
            )


def read_job(path: Path, namespace: dict[str, Any]) -> Cell:
    """Also makes the notebook's cells known here, for tracebacks and for the call log."""
    with path.open("rb") as file:
        for name, (cell_text, lines) in pickle.load(file).items():
            cells.elsewhere[name] = cell_text
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        return receive_names(file, namespace)
