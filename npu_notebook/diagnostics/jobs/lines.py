"""Which of the user's lines ran. A line is written out when it first runs, so a crash loses none."""

import functools
import json
import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any

from npu_notebook.calllog.cells import cell_of
from npu_notebook.calllog.sites import is_user_file
from npu_notebook.diagnostics.jobs import incidents
from npu_notebook.diagnostics.jobs.collecting import Collector, folders, new_name
from npu_notebook.handover import as_record

_TOOL = 4  # sys.monitoring gives this number to no kind of tool


class _Lines:
    def __init__(self, files: list[int]) -> None:
        self._files, self._seen = files, set[tuple[str, int]]()
        self._is_users = functools.cache(is_user_file)

    def on_line(self, code: CodeType, line: int) -> Any:
        if self._is_users(code.co_filename):
            self._ran(code.co_filename, line)
        return sys.monitoring.DISABLE  # type: ignore[attr-defined, unused-ignore]

    def on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._is_users(code.co_filename):
            incidents.raised(error, sys._getframe(1))

    def trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self._ran(frame.f_code.co_filename, frame.f_lineno)
        elif event == "exception":
            incidents.raised(argument[1], frame)
        return self.trace if self._is_users(frame.f_code.co_filename) else None

    def _ran(self, filename: str, line: int) -> None:
        if (filename, line) not in self._seen:
            self._seen.add((filename, line))
            cell = cell_of(filename)
            place = (cell.number, "", line + cell.offset) if cell else (None, os.path.abspath(filename), line)
            for file in self._files:
                try:
                    os.write(file, as_record(place).encode() + b"\n")
                except OSError:  # the line is then listed as one that never ran
                    continue


@functools.cache
def _follower() -> _Lines | None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    files = [os.open(folder / f"{new_name()}.lines", flags, 0o600) for folder in folders("lines")]
    return _Lines(files) if files else None


def follow() -> None:
    """In a child, before the user's code runs. It does nothing unless an ancestor wants the lines or the incidents."""
    incidents.watch()
    if (lines := _follower()) is None:
        return
    if sys.version_info < (3, 12):
        sys.settrace(lines.trace)
        threading.settrace(lines.trace)
    elif sys.monitoring.get_tool(_TOOL) is None:
        sys.monitoring.use_tool_id(_TOOL, "npu_notebook")
        sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, lines.on_line)
        sys.monitoring.register_callback(_TOOL, sys.monitoring.events.RAISE, lines.on_raise)
        sys.monitoring.set_events(_TOOL, sys.monitoring.events.LINE | sys.monitoring.events.RAISE)


def pause() -> None:
    """Until `follow`. Before Python 3.12, tracing slows all code, and the import of torch has no line of the user's."""
    if sys.version_info < (3, 12) and _follower():
        sys.settrace(None)


def lines_run(collector: Collector) -> set[tuple[int | None, str, int]]:
    """Each is a cell, a file and a line."""
    texts = (path.read_text() for path in (collector.folder / "lines").glob("*.lines"))
    return {tuple(json.loads(line)) for text in texts for line in text.split("\n")[:-1]}
