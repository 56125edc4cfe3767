"""The cells that a kernel has run, as a notebook."""

import difflib
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from npu_notebook.errors import InputError
from npu_notebook.porting.files.cell_order import Names, needs_of, working_order
from npu_notebook.porting.files.documents import Cell, Document

Outcome = Literal["ran", "interrupted", "refused", "failed"]
_LOG = "npu_notebook_cells"
_DEVICE_CODE = re.compile(r"cuda|\bnpu\b|device", re.IGNORECASE)
_ALIKE = 0.7
_OUR_LINE = re.compile(
    r"\s*(?:%?npu_(?!emulate\b)\w+(?:\s(?!\s*[=(]).*)?|#.*|(?:\w+ = )?npu_notebook\.(?:port|scan)\(.*)?"
)
_OUR_CELL = re.compile(r"\s*%%npu_distributed\b")


@dataclass
class Log:
    """What IPython's history lacks. The extension fills it, by execution count."""

    ids: dict[int, str] = field(default_factory=dict)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    near_torch: set[int] = field(default_factory=set)
    """Those that ended in a file that uses torch."""
    running: str | None = None
    """The id of the cell that runs now."""
    deleted: set[str] = field(default_factory=set)
    written: dict[Path, bytes] = field(default_factory=dict)
    """The ports of these cells that were saved."""


def log() -> Log:
    return _shell().meta.setdefault(_LOG, Log())


def _shell() -> Any:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        raise InputError("Outside a notebook there are no cells to read. Give a file or a folder.")
    return shell


def starting_folder() -> Path:
    return Path(_shell().starting_dir).resolve()


def cells_run() -> Document:
    """The latest text of each cell that is still there, in an order that works."""
    history, known = _shell().history_manager, log()
    texts = {number: text for number, text in enumerate(history.input_hist_raw) if number}
    ids = {**dict.fromkeys([max(texts, default=0)] if known.running else [], known.running), **known.ids}
    # IPython keeps the failures itself from version 9.1, also those from before %load_ext.
    outcomes = {**dict.fromkeys(getattr(history, "exceptions", ()), "failed"), **known.outcomes}
    latest: dict[object, int] = {}
    for number, text in texts.items():
        unnamed_failures = (
            key for key, old in latest.items() if isinstance(key, int) and outcomes.get(old, "ran") != "ran"
        )
        retyped = (key for key in unnamed_failures if _is_alike(texts[latest[key]], text))
        latest[ids.get(number) or next(retyped, number)] = number
    numbers = [number for key, number in latest.items() if key not in known.deleted and texts[number].strip()]
    cells = [
        Cell(number, texts[number], ("cells", index, "source"), outcomes.get(number) == "failed")
        for index, number in enumerate(working_order({number: names_in(texts[number]) for number in numbers}))
    ]
    data = _notebook([_cell(cell.text, is_code=True) for cell in cells])
    return Document("", data, "utf-8", tuple(cells), is_notebook=True)


def _is_alike(failed: str, text: str) -> bool:
    """A terminal has no cell ids. There, a user types a failed cell again."""
    return difflib.SequenceMatcher(None, failed.split(), text.split()).ratio() >= _ALIKE


def names_in(text: str) -> Names:
    """A cell magic's body counts as the cell's own code."""
    return Names.of(_shell().input_transformer_manager.transform_cell(re.sub(r"^\s*(%%.*\n\s*)+", "", text)))


def with_device_code(cells: Sequence[Cell]) -> list[Cell]:
    """Those that name a device, ended in code that uses torch, or use a variable of such a cell."""
    names, found, variables = [names_in(cell.text) for cell in cells], [], set[str]()
    for cell, own in zip(cells, names, strict=True):
        if _DEVICE_CODE.search(cell.text) or cell.number in log().near_torch or needs_of(own, names) & variables:
            found.append(cell)
            variables |= own.bound
    return found


def saved(original: Document, edited: bytes) -> bytes:
    """Without the cells that only drove npu_notebook. Those that cannot run again are kept as raw text."""
    kept = []
    for cell, written in zip(original.cells, json.loads(edited)["cells"], strict=True):
        text = written["source"]
        is_ours = "npu_" in cell.text and all(map(_OUR_LINE.fullmatch, text.splitlines()))
        if not is_ours:
            kept.append(_cell(text, is_code=not (cell.failed or _OUR_CELL.match(text))))
    return _notebook(kept)


def _cell(text: str, is_code: bool) -> dict[str, Any]:
    if is_code:
        return {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": text}
    return {"cell_type": "raw", "metadata": {}, "source": text}


def _notebook(cells: list[dict[str, Any]]) -> bytes:
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1).encode()
