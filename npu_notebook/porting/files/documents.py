"""Reads scripts and notebooks as cells of text, and writes them back with every other byte as it was."""

import io
import json
import stat
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npu_notebook.errors import InputError
from npu_notebook.files import encoding_of
from npu_notebook.porting.edits import Edit, apply
from npu_notebook.porting.files.notebook_json import Address, splice

MIB = 1 << 20
MAX_CODE_BYTES = 2 * MIB
"""For a script, or the code of one notebook: a syntax tree takes hundreds of times the memory of its text."""
MAX_NOTEBOOK_BYTES = 200 * MIB
_HEAD_CHARACTERS = 100
"""Further on, an installer script may hold an archive."""


@dataclass(frozen=True)
class Cell:
    number: int | None
    """The position from 1 in a notebook, the execution count in a kernel, None for the whole of a script."""
    text: str
    address: Address = ()
    failed: bool = False
    """Known only in a kernel."""


@dataclass(frozen=True)
class Document:
    name: str
    """The path as the user would type it; empty for the cells of a kernel."""
    data: bytes
    encoding: str
    cells: tuple[Cell, ...]
    """Code cells only."""
    is_notebook: bool
    language: str = "python"
    kind: str = "python"
    """As `kinds.kind_of` gives it."""

    def render(self, edits: Mapping[int | None, Sequence[Edit]]) -> bytes:
        """The file's bytes after these edits, which are given by cell number."""
        if not edits:
            return self.data
        text = self.data.decode(self.encoding)
        if text.encode(self.encoding) != self.data:
            raise InputError(f"Saving it as {self.encoding} would change other bytes. Convert it to UTF-8 first.")
        if self.is_notebook:
            text = splice(text, {cell.address: edits[cell.number] for cell in self.cells if cell.number in edits})
        else:
            text = apply(text, edits[None])
        return text.encode(self.encoding)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):  # reading a pipe would never end
            raise InputError("It is not a regular file.")
        if found.st_size > limit:
            raise InputError(f"It is larger than the limit of {limit // MIB} MiB. Split it, or clear its outputs.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from error


def read(path: Path) -> Document:
    """Raises InputError, whose message does not repeat the path."""
    if path.suffix.lower() == ".ipynb":
        return notebook(str(path), read_bytes(path, MAX_NOTEBOOK_BYTES))
    return script(str(path), read_bytes(path, MAX_CODE_BYTES))


def script(name: str, data: bytes) -> Document:
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        text = data.decode(encoding)
    except (SyntaxError, LookupError, ValueError) as error:
        raise InputError(
            f"Python cannot decode it ({error}). Save it as UTF-8, or name its encoding: # coding: gbk"
        ) from error
    return Document(name, data, encoding, (Cell(None, text),), is_notebook=False)


def plain(name: str, data: bytes, kind: str) -> Document:
    """A launcher, a settings file or a list of requirements."""
    encoding = encoding_of(data)
    text = data.decode(encoding)
    if "\0" in text[:_HEAD_CHARACTERS]:
        raise InputError("It has NUL characters, as UTF-16 with no byte order mark does. Save it as UTF-8.")
    return Document(name, data, encoding, (Cell(None, text),), is_notebook=False, kind=kind)


def notebook(name: str, data: bytes) -> Document:
    encoding = json.detect_encoding(data)
    try:
        content = json.loads(data.decode(encoding))
        cells, language = tuple(_code_cells(content)), _language(content)
    except RecursionError as error:
        raise InputError("Its JSON is nested deeper than Python reads (about 1,000 levels).") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"It is not {encoding} text ({error.reason} at byte {error.start}). Save it as UTF-8."
        ) from None
    except ValueError as error:
        raise InputError(
            f"It is not valid JSON ({error}). Look for a merge conflict or check whether the file is incomplete."
        ) from error
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError("It is JSON, but not a notebook of format 3 or 4. Save it again from Jupyter.") from error
    if sum(len(cell.text) for cell in cells) > MAX_CODE_BYTES:
        raise InputError(f"Its code is larger than the limit of {MAX_CODE_BYTES // MIB} MiB. Split it.")
    return Document(name, data, encoding, cells, is_notebook=True, language=language)


def _code_cells(content: Any) -> Iterator[Cell]:
    sheets: list[tuple[Address, Any]] = [((), content)]
    key = "source"
    if "cells" not in content:  # format 3
        sheets, key = [(("worksheets", index), sheet) for index, sheet in enumerate(content["worksheets"])], "input"
    number = 0
    for address, sheet in sheets:
        for index, cell in enumerate(sheet["cells"]):
            number += 1
            if cell.get("cell_type") == "code" and (source := cell.get(key)):
                if not isinstance(source, str | list):
                    raise TypeError(key)
                yield Cell(number, "".join(source), (*address, "cells", index, key))


def _language(content: Any) -> str:
    metadata = content.get("metadata") or {}
    kernel, about = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    language = str(kernel.get("language") or about.get("name") or metadata.get("language") or "").lower()
    if not language and str(kernel.get("name")).lower().startswith(("ir", "julia", "bash", "xcpp", "scala")):
        language = kernel["name"]
    return "python" if not language or "python" in language else language
