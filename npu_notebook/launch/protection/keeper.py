"""The process between the parent and the program. It builds the view, and no process of the program outlives it."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable

from npu_notebook.launch.protection import linux, writes
from npu_notebook.launch.protection.copy import Copy
from npu_notebook.launch.protection.overlay import Overlay
from npu_notebook.launch.protection.plan import END, MAX_LISTED, Outcome, Plan, receive, send
from npu_notebook.launch.protection.view import View
from npu_notebook.launch.supervise import FORWARDED, die_by, die_with_parent

_VIEWS: dict[str, type[View]] = {"overlay": Overlay, "copy": Copy, "open copy": Copy}
_NEARLY_FULL = 1 << 20
_SECONDS_TO_DIE = 2
"""A process that is stuck inside a driver outlives even SIGKILL."""


def main(channel: int) -> None:
    os.set_inheritable(channel, False)
    plan = Plan(**receive(channel))
    if callable(signal.getsignal(signal.SIGINT)):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    view = _VIEWS[plan.mechanism](plan) if plan.mechanism in _VIEWS else None
    try:
        if view:
            view.build()
        if not plan.command:
            if plan.mechanism == "copy":
                writes.report_own_writes()
            return send(channel, Outcome())
        if view:
            view.start()
        program = _start(plan, view)
    except (OSError, subprocess.SubprocessError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        return send(channel, Outcome(getattr(error, "strerror", None) or str(error), disk_full=is_full))
    status = _wait(program, plan)
    outlived = [program.pid, *_end_descendants()]
    if view:
        send(
            channel,
            Outcome(
                "",
                view.changed(),
                list(view.refused),
                outlived,
                _is_full(view.top + plan.project),
                view.unlisted[:MAX_LISTED],
            ),
        )
    else:
        send(channel, Outcome(outlived=outlived))
    if status < 0:
        die_by(-status)
    sys.exit(status)


def _start(plan: Plan, view: View | None) -> "subprocess.Popen[bytes]":
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*FORWARDED, END, signal.SIGCHLD))
    linux.set_for_process(linux.ADOPT_ORPHANS)
    linux.set_for_process(linux.SIGNAL_AT_PARENTS_DEATH, END)
    if os.getppid() != plan.parent:
        sys.exit(1)
    ours, theirs = socket.socketpair()

    def before_exec() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if plan.own_session:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it for a job in the background
        die_with_parent()
        if view:
            view.enter()
            with contextlib.suppress(OSError):  # an overlay does without
                socket.send_fds(theirs, [b"."], [writes.report_own_writes()])

    command, environment = view.moved(plan.command, os.environ) if view else (plan.command, None)
    with theirs:
        program = subprocess.Popen(
            command,
            cwd=plan.working_folder,
            env=environment,
            close_fds=False,
            start_new_session=plan.own_session,
            preexec_fn=before_exec,
        )
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        assert view is not None
        os.set_inheritable(listener, False)
        arguments = (listener, view.answer_to, view.as_program_sees)
        threading.Thread(target=writes.serve, args=arguments, daemon=True).start()
    return program


def _wait(program: "subprocess.Popen[bytes]", plan: Plan) -> int:
    while program.poll() is None:
        heard = signal.sigwaitinfo((*FORWARDED, END, signal.SIGCHLD))
        if heard.si_signo == END:
            return -signal.SIGKILL
        if heard.si_signo == signal.SIGCHLD:
            _collect_orphans(program.pid)
        elif heard.si_pid == plan.parent:  # any other came to the whole group, so the program has it already
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if plan.own_session else os.kill)(program.pid, heard.si_signo)
    return program.returncode


def _collect_orphans(program: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != program:
            os.waitpid(ended.si_pid, 0)


def _end_descendants() -> Iterable[int]:
    """Each orphan becomes a child of this process, however it detached itself."""
    ended: set[int] = set()
    with contextlib.suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            import psutil

            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        process.kill()
                        ended.add(process.pid)
            if signal.sigtimedwait([signal.SIGCHLD], _SECONDS_TO_DIE) is None:
                break
    return ended


def _is_full(folder: str) -> bool:
    with contextlib.suppress(OSError):  # the program has removed it
        disk = os.statvfs(folder)
        return disk.f_bavail * disk.f_frsize < _NEARLY_FULL
    return False
