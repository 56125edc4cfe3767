"""Gets the transfer into a child with an environment of its own, and finds the children that it did not get into."""

import contextlib
import functools
import mmap
import os
import re
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from npu_notebook.handover import inherited
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal

UNREACHED = (
    "A Python process loaded torch without the transfer, so it could not use the NPU. Install npu_notebook in its "
    "environment, and do not start it with `env -i` or `python -S`."
)
_MAY_START_PYTHON = re.compile(r"python|torchrun|accelerate|deepspeed|\.(?:py|sh)\b")
_MARK = "npu_notebook-reached"
_SECONDS_BETWEEN_LOOKS = 0.25  # loading torch takes longer


def follow_own_environments(journal: Journal) -> None:
    when_imported(journal, "subprocess", functools.partial(_add_our_variables, journal))


def _add_our_variables(journal: Journal, subprocess: ModuleType) -> None:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def __init__(self: Any, *args: Any, **options: Any) -> None:
        __tracebackhide__ = True
        own, command = options.get("env"), args[0] if args else options.get("args")
        if own is not None and _MAY_START_PYTHON.search(str(command)) and not _is_ours() and (handover := inherited()):
            ours = {name: value for name, value in os.environ.items() if name.startswith("NPU_NOTEBOOK_")}
            options["env"] = {**ours, **handover.variables(own), **own}
        start(self, *args, **options)

    journal.set(subprocess.Popen, "__init__", __init__)


def _is_ours() -> bool:
    """We start some processes without the transfer on purpose."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "subprocess"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("npu_notebook.")


@functools.cache
def mark_as_reached() -> mmap.mmap | None:
    """Before torch is loaded. Like torch, the mark is in the map of a process's memory until its next exec."""
    with contextlib.suppress(AttributeError, OSError), open(os.memfd_create(_MARK), "r+b") as file:
        file.truncate(1)
        return mmap.mmap(file.fileno(), 1)
    return None


class Lookout:
    """It finds nothing where there is no /proc."""

    def __init__(self) -> None:
        self.unreached: dict[str, None] = {}
        """Their command lines."""
        self._settled: set[int] = set()
        self._due = 0.0

    def look_below(self, pid: int) -> None:
        import psutil

        if time.monotonic() < self._due:
            return
        self._due, processes = time.monotonic() + _SECONDS_BETWEEN_LOOKS, []
        with contextlib.suppress(psutil.Error):
            processes = [top := psutil.Process(pid), *top.children(recursive=True)]
        for process in processes:
            with contextlib.suppress(psutil.Error, OSError):
                if process.pid not in self._settled:
                    self._look_at(process)

    def _look_at(self, process: Any) -> None:
        mapped = Path(f"/proc/{process.pid}/maps").read_bytes()
        if b"libtorch_python" in mapped:
            self._settled.add(process.pid)
            command = " ".join(process.cmdline())
            if _MARK.encode() not in mapped and command and "npu_notebook/backends" not in command:  # a probe of ours
                self.unreached[command] = None
