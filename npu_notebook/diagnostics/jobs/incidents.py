"""In a child process: what the program's exit status hides, such as a caught error or the crash of a child."""

import contextlib
import functools
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from npu_notebook.calllog.cells import cell_number
from npu_notebook.calllog.sites import is_user_file, locate, locate_line, package_of, user_frame
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.places import Site
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import Incident, NotUploaded
from npu_notebook.redaction import redacted_start

_MAX_ERRORS, _MAX_TEXT = 10_000, 4000
_DEVICE_CODE = re.compile(r"cuda|device|torch", re.IGNORECASE)
_EXPECTED = ("ImportError", "StopIteration", "FileNotFoundError", "FileExistsError", "Empty", "Full")
"""These are how Python asks whether something is there."""
_seen: set[tuple[Any, ...]] = set()


def watch() -> None:
    os.kill, os.killpg = _reporting(os.kill), _reporting(os.killpg)
    _before(sys, "exit", lambda code=None: gave_up(SystemExit(code), user_frame(sys._getframe())))
    _before(contextlib.suppress, "__exit__", _suppressed)
    when_imported(Journal(), "concurrent.futures._base", lambda module: _before(module.Future, "set_exception", _kept))


def caught(around_device_code: bool) -> None:
    """A probe, at the start of an `except` block."""
    if not _is_compiling():
        _swallowed(sys.exc_info()[1], around_device_code)


def gave_up(error: SystemExit, frame: FrameType | None) -> None:
    if error.code and frame and (key := ("exit", os.getpid())) not in _seen:
        _seen.add(key)
        outbox().send(Incident("gave up", locate(frame), _text_of(error), os.getpid()))


def _suppressed(self: Any, kind: Any, error: BaseException | None, below: Any) -> None:
    if isinstance(error, self._exceptions):
        _swallowed(error)


def _kept(future: Any, exception: BaseException) -> None:
    """Nobody may ever ask for the future's result."""
    _swallowed(exception)


def _swallowed(error: BaseException | None, around_device_code: bool = False) -> None:
    """An error that has not passed through the user's code is a library's own business."""
    if not isinstance(error, Exception) or len(_seen) > _MAX_ERRORS:
        return
    frames = list(traceback.walk_tb(error.__traceback__))
    if (key := (type(error), *((frame.f_code, line) for frame, line in frames))) in _seen:
        return
    _seen.add(key)
    users = [(frame, line) for frame, line in frames if user_frame(frame) is frame]
    if not users or any(kind.__name__ in _EXPECTED for kind in type(error).__mro__):
        return
    # torch raises a RuntimeError for what goes wrong on a device.
    in_torch = isinstance(error, RuntimeError) or any(package_of(frame) == "torch" for frame, _ in frames)
    if around_device_code or in_torch or any(_is_device_code(*each) for each in users):
        frame, line = users[-1]
        outbox().send(Incident("caught", Site(locate_line(frame.f_code.co_filename, line)), _text_of(error)))


def _is_device_code(frame: FrameType, line: int) -> bool:
    """Whether the line names a device, a tensor or a model."""
    text, variables = linecache.getline(frame.f_code.co_filename, line), frame.f_globals | dict(frame.f_locals)
    kinds = (kind for name in re.findall(r"\w+", text) for kind in type(variables.get(name)).__mro__)
    return bool(_DEVICE_CODE.search(text)) or any(kind.__module__.startswith("torch") for kind in kinds)


def _before(owner: Any, name: str, listener: Callable[..., None]) -> None:
    usual = getattr(owner, name)

    @functools.wraps(usual)
    def told(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not _is_compiling():
            listener(*args, **kwargs)
        return usual(*args, **kwargs)

    setattr(owner, name, told)


def _is_compiling() -> bool:
    compiler = sys.modules.get("torch.compiler")
    return hasattr(compiler, "is_compiling") and compiler.is_compiling()  # type: ignore[union-attr]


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
