"""A view as text, JSON, CSV or a page of HTML, and in a file."""

from __future__ import annotations

import copy
import csv
import io
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npu_notebook.errors import InputError
from npu_notebook.files import write_atomically
from npu_notebook.ui.markup import printable

if TYPE_CHECKING:
    import pandas

    from npu_notebook.ui.view import View

FORMATS = ("table", "json", "csv")
SUFFIXES = {".csv": "csv", ".json": "json", ".html": "html", ".htm": "html"}
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def records(frame: pandas.DataFrame) -> list[dict[str, Any]]:
    """The rows as plain Python values, with None for what is missing."""
    names = [str(name) for name in frame.columns]
    values = frame.astype(object).where(frame.notna(), None)
    return [dict(zip(names, map(_plain, row), strict=True)) for row in values.itertuples(index=False, name=None)]


def to_json(frame: pandas.DataFrame) -> str:
    """A list of rows. JSON has no infinity, so that is written as the text `inf`."""
    rows = [
        {name: str(value) if isinstance(value, float) and math.isinf(value) else value for name, value in row.items()}
        for row in records(frame)
    ]
    return json.dumps(rows, indent=2, default=str) + "\n"


def to_csv(frame: pandas.DataFrame) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_not_a_formula, frame.columns))
    writer.writerows(map(_not_a_formula, row.values()) for row in records(frame))
    return text.getvalue()


def of_a_job(result: Any, form: str) -> str | None:
    """For `View.saved`. The table of a job has a column `rank`, even where it had no ranks."""
    if form == "csv":
        return to_csv(result.frame.reindex(columns=list(dict.fromkeys([*result.frame.columns, "rank"]))))
    return result.to_json() if form == "json" else None


def render(view: View, form: str) -> str:
    """The view as `table`, `json`, `csv` or `html`, with all of its rows."""
    if form in ("json", "csv"):
        return to_json(view.frame) if form == "json" else to_csv(view.frame)
    if hasattr(view, "max_rows"):
        view = copy.copy(view)
        view.max_rows = None
    return view.page() if form == "html" else view.text() + "\n"


def format_of(path: str | os.PathLike[str], suffixes: Mapping[str, str] = SUFFIXES) -> str:
    """The format that a file's name asks for. Call it before long work, so that a wrong name costs nothing."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes:
        *others, last = (suffix for suffix in suffixes if suffix != ".htm")
        raise InputError(
            f"Cannot tell the format from the name {str(path)!r}. It must end in {', '.join(others)} or {last}."
        )
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it, or choose another path.")
    return suffixes[path.suffix.lower()]


def save(view: View, path: str | os.PathLike[str], suffixes: Mapping[str, str] = SUFFIXES) -> Path:
    form = format_of(path, suffixes)
    return save_text(view.saved(form) or render(view, form), path)


def save_text(text: str, path: str | os.PathLike[str]) -> Path:
    """Write the whole file or none of it."""
    path = Path(path).expanduser()
    try:
        write_atomically(path, text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from None
    return path


def _plain(value: Any) -> Any:
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value


def _not_a_formula(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    value = printable(value)
    return f"'{value}" if value.startswith("\t") or value.lstrip().startswith(_FORMULA_STARTS) else value
