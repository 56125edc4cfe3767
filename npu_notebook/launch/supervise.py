"""Runs a program as a child that behaves as if it had been started in this process's place.

As a child, the program gets Python's own start-up, tracebacks and exit, and whatever kills it leaves
this process to write the report.
"""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NoReturn

FORWARDED = tuple(each for each in signal.Signals if each.name[3:] in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2"))
_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.3


def is_launcher(path: str | os.PathLike[str]) -> bool:
    """Whether this is a shell script: by its suffix, or else by its first line."""
    if (suffix := os.path.splitext(path)[1].lower()) in (".py", ".sh", ".bash") or not os.path.isfile(path):
        return suffix in (".sh", ".bash")
    with open(path, "rb") as file:
        return re.match(rb"#!.*\b(?:ba|da|z)?sh\b", file.readline(200)) is not None


def launcher_command(arguments: Sequence[str]) -> list[str]:
    """Its `python` and `torchrun` are this environment's, also where that was never activated."""
    here, path = os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)
    return [*([] if here in path.split(os.pathsep) else ["env", f"PATH={here}{os.pathsep}{path}"]), "bash", *arguments]


def python_command(arguments: Sequence[str]) -> list[str]:
    """This interpreter with its flags, except those that would keep it from reading PYTHONPATH."""
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]  # as multiprocessing does
    if getattr(sys.__stdout__, "write_through", False):
        flags.append("-u")
    return [sys.executable, *("-s" if flag == "-I" else flag for flag in flags if flag not in ("-E", "-S")), *arguments]


@contextlib.contextmanager
def supervised(
    command: Sequence[str], on_poll: Callable[[int], None], environment: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Run the command to its end, and give its status: negative for a signal. `on_poll` gets its pid now and then.

    Inside the block, signals that were meant for the program still do not stop this process.
    """
    # A signal that is ignored, as under nohup, must stay so for the child.
    signals = [number for number in FORWARDED if signal.getsignal(number) is not signal.SIG_IGN]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    def before_exec() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        die_with_parent()

    with contextlib.ExitStack() as stack:
        try:
            sent_to_group = stack.enter_context(_witness())
            child = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=before_exec)

            waiting: list[int] = []
            asking = threading.Lock()

            def forward(number: int, frame: object) -> None:
                # One handler can interrupt another, and would then read the witness's answer to the other's question.
                waiting.append(number)
                while waiting and asking.acquire(blocking=False):
                    try:
                        if waiting and not sent_to_group(first := waiting.pop(0)):
                            child.send_signal(first)
                    finally:
                        asking.release()

            for number in signals:
                stack.callback(signal.signal, number, signal.signal(number, forward))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while child.returncode is None:
            on_poll(child.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
        yield child.returncode


def die_with_parent() -> None:
    """For a child, before its exec. The parent cannot forward a SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def die_by(number: int) -> NoReturn:
    """End as the program did, so that a shell or a launcher sees the same signal."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's core is the one that matters
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    sys.exit(128 + number)


@contextlib.contextmanager
def _witness() -> Iterator[Callable[[int], bool]]:
    """A way to ask whether a signal went to the whole process group, so that the child already has it.

    Ctrl-C and torchrun signal the group, `kill` signals one process, and a handler cannot tell which happened.
    An idle member of the group, forked while the signals are blocked, can.
    """
    hear_question, ask = os.pipe()
    hear_answer, answer = os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(ask)
            while question := os.read(hear_question, 1):
                if pending := question[0] in signal.sigpending():
                    signal.sigwait(question)
                os.write(answer, bytes([pending]))
        finally:
            os._exit(0)
    os.close(hear_question)
    os.close(answer)

    def sent_to_group(number: int) -> bool:
        with contextlib.suppress(BrokenPipeError):
            os.write(ask, bytes([number]))
        return os.read(hear_answer, 1) == b"\1"

    try:
        yield sent_to_group
    finally:
        os.close(ask)
        os.close(hear_answer)
        os.waitpid(pid, 0)
