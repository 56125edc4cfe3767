"""Makes child processes inherit the transfer, and brings their calls back."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from npu_notebook.calllog.log import call_log
from npu_notebook.handover import VARIABLE, Handover, clean_environment
from npu_notebook.launch.current_rank import current_rank
from npu_notebook.launch.folders import HeldFolder, clear_abandoned
from npu_notebook.launch.mailbox import Receiver, Sender
from npu_notebook.settings import Settings

if TYPE_CHECKING:
    from npu_notebook.journal import Journal


@dataclass
class _Family:
    ancestors: tuple[str, ...] = ()
    """The mailboxes that this process reports to."""
    own: str | None = None
    """The mailbox of its children, while they are armed."""

    @property
    def mailboxes(self) -> tuple[str, ...]:
        return (*self.ancestors, self.own) if self.own else self.ancestors


_family = _Family()


def arm(journal: Journal, settings: Settings, transfer: bool = True, required: bool = False) -> Receiver | None:
    """Until the journal is undone, new children start with these settings. Returns what reads their calls."""
    clear_abandoned()
    receiver = _open_mailbox(journal)
    before = {name: os.environ.get(name) for name in (VARIABLE, "PYTHONPATH")}
    armed = Handover(settings, transfer, _family.mailboxes, sys.prefix, required).variables(os.environ)

    def restore() -> None:
        if os.environ.get("PYTHONPATH") == armed["PYTHONPATH"]:
            _set_variables(before)
        else:  # the user has changed it since, and keeps the change
            _disarm_environment()
        _retire_fork_server()

    journal.on_undo(restore)
    _set_variables(dict(armed))
    _retire_fork_server()
    return receiver


def mailboxes() -> tuple[str, ...]:
    """The folders to which a child reports."""
    return _family.mailboxes


def join(handover: Handover) -> Sender:
    """In a child: report to the ancestors for good. Its own children are armed by its own `enable`."""
    _disarm_environment()
    return _report_to(handover.mailboxes)


def _open_mailbox(journal: Journal) -> Receiver | None:
    # Inside the parent's mailbox, it is removed with that one even if this process is killed.
    inside = next(filter(os.path.isdir, reversed(_family.ancestors)), None)
    try:
        folder = HeldFolder("calls", inside)
    except OSError:  # nowhere to write: children still get the transfer, but their calls stay with them
        return None
    log, owner, mailbox = call_log(), os.getpid(), str(folder.path)
    receiver = Receiver(mailbox, log)

    def close() -> None:
        atexit.unregister(close)
        _family.own = None
        if os.getpid() == owner:  # a forked child inherits the journal, but not the mailbox
            receiver()
            with contextlib.suppress(ValueError):
                log.feeds.remove(receiver)
            folder.close()

    journal.on_undo(close)
    atexit.register(close)
    _family.own = mailbox
    log.feeds.append(receiver)
    return receiver


def _report_to(mailboxes: tuple[str, ...]) -> Sender:
    _family.ancestors, _family.own = mailboxes, None
    sender = Sender(mailboxes, current_rank)
    call_log().watchers.append(sender)
    return sender


def _after_fork() -> None:
    if _family.mailboxes:
        call_log().start_afresh_after_fork()
        _report_to(_family.mailboxes)


def _set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _disarm_environment() -> None:
    _set_variables({VARIABLE: None, "PYTHONPATH": clean_environment().get("PYTHONPATH")})


def _retire_fork_server() -> None:
    """multiprocessing's fork server keeps the environment that it started with, so the next child needs a new one.

    Its own `_stop` would wait for every running worker. Without this end of its pipe, it exits after the last.
    """
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    if server is not None and server._forkserver_pid is not None:
        with server._lock:
            os.close(server._forkserver_alive_fd)
            server._forkserver_alive_fd = server._forkserver_address = server._forkserver_pid = None


os.register_at_fork(after_in_child=_after_fork)
