"""Writes an intercepted call into the log, under the user's line."""

import sys
from collections.abc import Hashable
from types import FrameType
from typing import Any

from npu_notebook.calllog.log import Call, call_log
from npu_notebook.calllog.sites import OUR_FOLDER, locate_in_context, stack_between, user_frame
from npu_notebook.catalog.rules import Rule, Status
from npu_notebook.redaction import redact, redacted_start

MAX_TEXT_LENGTH = 500

LOG = call_log()


def record(
    rule: Rule, argument: str, before: str, after: str, status: Status | None = None, note: str | None = None
) -> None:
    """Count one call. `status` and `note` replace the rule's own."""
    if not compiling():
        note_call((rule.api, argument, before, after, status), None, rule, argument, before, after, status, note)


def note_call(
    what: tuple[Hashable, ...],
    value: Any,
    rule: Rule,
    argument: str,
    before: str,
    after: str,
    status: Status | None = None,
    note: str | None = None,
) -> None:
    """Count one call, and leave a shortcut to its row and to `value` under `(id(code), f_lasti, *what)`.

    The row is None once the log is full. The shortcut also holds the code, so that its id stays its own.
    """
    caller = sys._getframe(1)
    frame = user_frame(caller) or _outside_this_package(caller)
    key = (id(frame.f_code), frame.f_lasti, *what)
    shortcut = LOG.shortcuts.get(key)
    if shortcut is None:
        site, context = locate_in_context(frame)
        call = Call(
            *site.columns,
            rule.api,
            argument,
            redacted_start(before, MAX_TEXT_LENGTH),
            redacted_start(after, MAX_TEXT_LENGTH),
            status or rule.status,
            rule.note if note is None else redact(note),
            context=context,
            stack=stack_between(frame, caller),
        )
        if len(LOG.shortcuts) > 2 * LOG.max_rows:  # code that is compiled afresh for each call, as by eval
            LOG.shortcuts.clear()
        shortcut = LOG.shortcuts[key] = (LOG.add(call), value, frame.f_code)
    count(shortcut[0], frame)


def count(row: Call | None, frame: FrameType) -> None:
    if row is None:
        LOG.dropped += 1
        return
    row.count += 1  # no lock: CPython switches threads only at calls and backward jumps
    if LOG.watchers:
        for watcher in list(LOG.watchers):
            watcher(row, frame)


def compiling() -> bool:
    """Whether torch.compile is tracing. Its trial calls are not the program's, so they are not counted."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


def _outside_this_package(frame: FrameType) -> FrameType:
    """For a thread that runs no user code, such as a library's worker."""
    while frame.f_back is not None and frame.f_code.co_filename.startswith(OUR_FOLDER):
        frame = frame.f_back
    return frame
