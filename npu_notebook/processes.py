"""Ends a process together with everything that it started."""

import contextlib
import os
import signal
import subprocess
from typing import Any


def end_group(leader: "subprocess.Popen[Any]", seconds_to_collect: float = 0) -> None:
    """Kill a process that was started with `start_new_session=True`, its group, and descendants that left the group.

    With `seconds_to_collect`, the leader has that long to collect its dead children and exit by itself. A container
    often has no init process that would collect them.
    """
    import psutil

    try:
        descendants = psutil.Process(leader.pid).children(recursive=True) if leader.poll() is None else []
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if descendants:
            leader.wait(seconds_to_collect)
    except (psutil.Error, subprocess.TimeoutExpired):
        pass
    finally:
        _kill_group(leader.pid)
        # A process that is stuck inside a driver outlives even SIGKILL, so this wait has a limit too.
        with contextlib.suppress(subprocess.TimeoutExpired):
            leader.wait(1)


def end_own_group() -> None:
    """Kill this process and the rest of its group. Call it only in a process that has a session of its own."""
    _kill_group(os.getpgrp())


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
