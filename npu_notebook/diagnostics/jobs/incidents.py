"""In a child process: what the program's exit status hides, such as a caught error or the crash of a child."""

import functools
import os
import traceback
from collections.abc import Callable
from typing import Any

from npu_notebook.calllog.cells import cell_number
from npu_notebook.calllog.sites import is_user_file, locate, locate_line
from npu_notebook.places import Site
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import Incident, NotUploaded
from npu_notebook.redaction import redacted_start

_MAX_ERRORS, _MAX_TEXT = 100, 4000
_seen: set[str] = set()


@functools.cache
def watch() -> None:
    """It does nothing unless an ancestor wants the incidents."""
    if outbox().wants(Incident):
        os.kill, os.killpg = _reporting(os.kill), _reporting(os.killpg)


def raised(error: BaseException, frame: Any) -> None:
    """An error has reached a frame of the user's. torch raises a RuntimeError for what goes wrong on a device."""
    if isinstance(error, RuntimeError) and len(_seen) < _MAX_ERRORS and (text := _text_of(error)) not in _seen:
        _seen.add(text)
        outbox().send(Incident("raised", locate(frame), text))
    elif isinstance(error, SystemExit) and error.code and (process := str(os.getpid())) not in _seen:
        _seen.add(process)  # it passes through each frame on its way out
        outbox().send(Incident("gave up", locate(frame), _text_of(error), os.getpid()))


def crashed(error: BaseException | None) -> None:
    """A crash with no line of the user's is left out: libraries probe for packages in processes of their own."""
    if isinstance(error, Exception):
        lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno or 1))
        users = [each for each in lines if is_user_file(each[0])]
        if users and all(cell_number(file) is None for file, _ in users):  # a failed cell is reported as one
            outbox().send(Incident("crashed", Site(locate_line(*users[-1])), _text_of(error)))


def not_uploaded(method: str, repository: str) -> None:
    outbox().send(NotUploaded(repository))


def _reporting(kill: Callable[[int, int], None]) -> Callable[[int, int], None]:
    """A process that the program ends on purpose, as a pool ends its workers, has not failed."""

    @functools.wraps(kill)
    def reporting_kill(pid: int, number: int) -> None:
        if number and pid != os.getpid():
            outbox().send(Incident("signalled", pid=pid))
        kill(pid, number)

    return reporting_kill


def _text_of(error: BaseException) -> str:
    if isinstance(error, SyntaxError):  # whose usual form begins with its place
        return f"{type(error).__name__}: {error.msg}"
    return redacted_start("".join(traceback.format_exception_only(error)), _MAX_TEXT)
