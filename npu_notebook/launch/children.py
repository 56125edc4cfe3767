"""Makes child processes inherit the transfer, and brings their calls back."""

import atexit
import contextlib
import os
import sys

from npu_notebook.calllog.log import Call, call_log
from npu_notebook.folders import clear_abandoned
from npu_notebook.handover import STARTUP_VARIABLE, VARIABLE, Handover, clean_environment
from npu_notebook.journal import Journal
from npu_notebook.launch.current_rank import current_rank
from npu_notebook.launch.reach import follow_own_environments
from npu_notebook.records.calls import Receiver, Sender
from npu_notebook.records.channel import Inbox, outbox
from npu_notebook.settings import Settings


def arm(journal: Journal, settings: Settings, transfer: bool = True, required: bool = False) -> None:
    """Until the journal is undone, new children start with these settings, and their calls come into the log."""
    clear_abandoned()
    _receive_calls(journal)
    follow_own_environments(journal)
    before = {name: os.environ.get(name) for name in (VARIABLE, STARTUP_VARIABLE, "PYTHONPATH")}
    armed = Handover(settings, transfer, sys.prefix, required).variables(os.environ)

    def restore() -> None:
        if os.environ.get("PYTHONPATH") == armed["PYTHONPATH"]:
            _set_variables(before)
        else:  # the user has changed it since, and keeps the change
            _disarm_environment()
        _retire_fork_server()

    journal.on_undo(restore)
    _set_variables(dict(armed))
    _retire_fork_server()


def join() -> None:
    """In a child: report to the ancestors for good. Its own children are armed by its own `enable`."""
    _disarm_environment()
    call_log().watchers.append(Sender(current_rank))


def _receive_calls(journal: Journal) -> None:
    try:
        inbox = Inbox(Call)
    except OSError:  # nowhere to write: children still get the transfer, but their calls stay with them
        return
    log, owner = call_log(), os.getpid()
    receiver = Receiver(inbox, log)

    def close() -> None:
        atexit.unregister(close)
        if os.getpid() == owner:
            receiver()
            with contextlib.suppress(ValueError):
                log.feeds.remove(receiver)
            inbox.close()

    journal.on_undo(close)
    atexit.register(close)
    inbox.open_to_children(journal)
    log.feeds.append(receiver)


def _after_fork() -> None:
    if outbox().wants(Call):
        call_log().start_afresh_after_fork()
        call_log().watchers.append(Sender(current_rank))


def _set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _disarm_environment() -> None:
    _set_variables({VARIABLE: None, STARTUP_VARIABLE: None, "PYTHONPATH": clean_environment().get("PYTHONPATH")})


def _retire_fork_server() -> None:
    """multiprocessing's fork server keeps the environment that it started with, so the next child needs a new one.

    Its own `_stop` would wait for every running worker. Without this end of its pipe, it exits after the last.
    """
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    if server is not None and server._forkserver_pid is not None:
        with server._lock:
            os.close(server._forkserver_alive_fd)
            server._forkserver_alive_fd = server._forkserver_address = server._forkserver_pid = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
