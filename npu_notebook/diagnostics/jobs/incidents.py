"""In a child process: what the program's exit status hides, such as a caught error or the crash of a child."""

import functools
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from npu_notebook.calllog.cells import cell_number
from npu_notebook.calllog.sites import is_user_file, locate, user_frame
from npu_notebook.diagnostics.jobs.collecting import folders, new_name, post
from npu_notebook.redaction import redacted_start

_MAX_ERRORS, _MAX_TEXT = 100, 4000
_seen: set[str] = set()


def report(kind: str, **fields: Any) -> None:
    post(folders("incidents"), new_name(), {"kind": kind, **fields})


@functools.cache
def watch() -> None:
    """It does nothing unless an ancestor wants the incidents."""
    if folders("incidents"):
        os.kill, os.killpg = _reporting(os.kill), _reporting(os.killpg)


def raised(error: BaseException, frame: Any) -> None:
    """An error has reached a frame of the user's. torch raises a RuntimeError for what goes wrong on a device."""
    if isinstance(error, RuntimeError) and len(_seen) < _MAX_ERRORS and (text := _text_of(error)) not in _seen:
        _seen.add(text)
        report("raised", **locate(frame)._asdict(), text=text)
    elif isinstance(error, SystemExit) and error.code and (process := str(os.getpid())) not in _seen:
        _seen.add(process)  # it passes through each frame on its way out
        report("gave_up", **locate(frame)._asdict(), text=_text_of(error), pid=os.getpid())


def crashed(error: BaseException | None) -> None:
    """A crash with no line of the user's is left out: libraries probe for packages in processes of their own."""
    if isinstance(error, Exception):
        lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno or 1))
        users = [each for each in lines if is_user_file(each[0])]
        if users and all(cell_number(file) is None for file, _ in users):  # a failed cell is reported as one
            report("crashed", cell=None, file=os.path.abspath(users[-1][0]), line=users[-1][1], text=_text_of(error))


def not_uploaded(method: str, repository: str) -> None:
    frame = user_frame(sys._getframe())
    place = locate(frame)._asdict() if frame else {"cell": None, "file": "", "line": None}
    report("not_uploaded", **place, repository=repository)


def _reporting(kill: Callable[[int, int], None]) -> Callable[[int, int], None]:
    """A process that the program ends on purpose, as a pool ends its workers, has not failed."""

    @functools.wraps(kill)
    def reporting_kill(pid: int, number: int) -> None:
        if number and pid != os.getpid():
            report("signalled", pid=pid)
        kill(pid, number)

    return reporting_kill


def _text_of(error: BaseException) -> str:
    if isinstance(error, SyntaxError):  # whose usual form begins with its place
        return f"{type(error).__name__}: {error.msg}"
    return redacted_start("".join(traceback.format_exception_only(error)), _MAX_TEXT)
