"""The cells that a kernel has run, as a notebook."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from npu_notebook.errors import InputError
from npu_notebook.porting.files.documents import Cell, Document

FAILED_CELLS = "npu_notebook_failed_cells"
"""The key in `shell.meta` of the execution counts of the cells that raised."""
_OUR_LINE = re.compile(
    r"\s*(?:%?npu_(?!emulate\b)\w+(?:\s(?!\s*[=(]).*)?|#.*|(?:\w+ = )?npu_notebook\.(?:port|scan)\(.*)?"
)
_OUR_CELL = re.compile(r"\s*%%npu_distributed\b")


def _shell() -> Any:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        raise InputError("Outside a notebook there are no cells to read. Give a file or a folder.")
    return shell


def starting_folder() -> Path:
    return Path(_shell().starting_dir).resolve()


def cells_run() -> Document:
    shell = _shell()
    history = shell.history_manager
    # IPython keeps the failures itself from version 9.1, also those from before %load_ext.
    failed = {*shell.meta.get(FAILED_CELLS, ()), *getattr(history, "exceptions", ())}
    texts = [(number, text) for number, text in enumerate(history.input_hist_raw) if number and text.strip()]
    cells = [Cell(number, text, ("cells", i, "source"), number in failed) for i, (number, text) in enumerate(texts)]
    data = _notebook([_cell(cell.text, is_code=True) for cell in cells])
    return Document("", data, "utf-8", tuple(cells), is_notebook=True)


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
