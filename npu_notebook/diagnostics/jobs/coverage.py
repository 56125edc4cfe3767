"""Sends the place of each of the user's lines when it first runs, so that a crash loses none."""

import functools
import sys
import threading
from types import CodeType, FrameType
from typing import Any

from npu_notebook.calllog.sites import is_user_file, locate_line
from npu_notebook.diagnostics.jobs import incidents
from npu_notebook.places import Place
from npu_notebook.records.channel import outbox

_TOOL = 4  # sys.monitoring gives this number to no kind of tool
_is_users = functools.cache(is_user_file)


@functools.cache
def _ran(filename: str, line: int) -> None:
    outbox().send(locate_line(filename, line))


def _on_line(code: CodeType, line: int) -> Any:
    if _is_users(code.co_filename):
        _ran(code.co_filename, line)
    return sys.monitoring.DISABLE  # type: ignore[attr-defined, unused-ignore]


def _on_raise(code: CodeType, offset: int, error: BaseException) -> None:
    if _is_users(code.co_filename):
        incidents.raised(error, sys._getframe(1))


def _trace(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line":
        _ran(frame.f_code.co_filename, frame.f_lineno)
    elif event == "exception":
        incidents.raised(argument[1], frame)
    return _trace if _is_users(frame.f_code.co_filename) else None


def follow() -> None:
    """In a child, before the user's code runs. It does nothing unless an ancestor wants the lines or the incidents."""
    incidents.watch()
    if not outbox().wants(Place):
        return
    if sys.version_info < (3, 12):
        sys.settrace(_trace)
        threading.settrace(_trace)
    elif sys.monitoring.get_tool(_TOOL) is None:
        sys.monitoring.use_tool_id(_TOOL, "npu_notebook")
        sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, _on_line)
        sys.monitoring.register_callback(_TOOL, sys.monitoring.events.RAISE, _on_raise)
        sys.monitoring.set_events(_TOOL, sys.monitoring.events.LINE | sys.monitoring.events.RAISE)


def pause() -> None:
    """Until `follow`. Before Python 3.12, tracing slows all code, and the import of torch has no line of the user's."""
    if sys.gettrace() is _trace:
        sys.settrace(None)
