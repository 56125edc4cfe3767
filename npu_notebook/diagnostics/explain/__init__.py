"""From an exception or a log to its cause and fix."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import astuple, fields
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from npu_notebook.diagnostics.explain.exceptions import diagnose_exception
from npu_notebook.diagnostics.explain.logs import read_file, read_stream
from npu_notebook.error_search import Explanation, diagnose
from npu_notebook.errors import InputError
from npu_notebook.state import state

if TYPE_CHECKING:
    import pandas

    Subject = BaseException | str | bytes | os.PathLike[str] | IO[str] | IO[bytes] | None

_PATH = re.compile(r"[^\s:\0]*[./][^\s:\0]*")


def explain(error_or_text: Subject = None) -> pandas.DataFrame:
    """Give the cause and the fix of an error.

    Args:
        error_or_text: An exception, text, bytes, a log's path or an open file. By default, the last exception.

    Returns:
        A DataFrame with the most likely cause first. It is empty if the error is not a known one.
    """
    return to_frame(findings(error_or_text))


def to_frame(found: list[Explanation]) -> pandas.DataFrame:
    import pandas

    return pandas.DataFrame(map(astuple, found), columns=[field.name for field in fields(Explanation)])


def findings(subject: Subject = None) -> list[Explanation]:
    if subject is None:
        subject = sys.exc_info()[1] or getattr(sys, "last_value", None)
        if subject is None:
            raise InputError("There has been no error to explain. Give an exception, its text, or a log file.")
    if isinstance(subject, BaseException):
        return diagnose_exception(subject)
    return diagnose(_text_of(subject), state.translating)


def _text_of(subject: Any) -> str | Iterator[str]:
    if isinstance(subject, os.PathLike) or (isinstance(subject, str) and _names_a_file(subject)):
        return read_file(Path(subject))
    if isinstance(subject, str | int):
        return str(subject)
    if isinstance(subject, bytes):
        subject = io.BytesIO(subject)
    if hasattr(subject, "read"):
        return read_stream(subject)
    raise InputError(f"A {type(subject).__name__} cannot be explained. Give an exception, its text, or a log file.")


def findings_for_argument(argument: str) -> list[Explanation]:
    """For a command's argument, which is a file, a code or a message. A mistyped path is not an unknown error."""
    found = findings(argument)
    if not found and not _names_a_file(argument) and (os.path.isdir(argument) or _PATH.fullmatch(argument)):
        return findings(Path(argument))
    return found


def _names_a_file(text: str) -> bool:
    return len(text) < 4096 and "\0" not in text and os.path.isfile(os.path.expanduser(text))
