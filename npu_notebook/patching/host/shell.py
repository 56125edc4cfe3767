"""Watches a notebook's shell commands: `nvidia-smi` shows the NPUs, and pip may not replace Ascend's torch."""

import contextlib
import functools
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from npu_notebook.backend import Backend
from npu_notebook.backends.ascend import task_queue
from npu_notebook.calllog.cells import running_shell
from npu_notebook.calllog.record import record
from npu_notebook.catalog.launchers import NVIDIA_SMI_ADVICE
from npu_notebook.catalog.rules import Rule
from npu_notebook.journal import Journal
from npu_notebook.patching.host import pip_guard
from npu_notebook.patching.host.nvidia_smi import report
from npu_notebook.shell.calls import nvidia_smi_calls
from npu_notebook.state import state

_SMI_RULE = Rule("nvidia-smi", "special", "approximate", f"The NPUs are shown instead. {NVIDIA_SMI_ADVICE}")


def install(journal: Journal) -> None:
    if shell := running_shell():
        if _is_on_a_chip():
            pip_guard.constrain(journal)
        for name in ("system", "getoutput"):
            journal.set(shell, name, _watched(shell, getattr(shell, name)))
        for name in ("bash", "sh", "script"):
            if magic := shell.find_cell_magic(name):
                journal.set_item(shell.magics_manager.magics["cell"], name, _guarded(name, magic))


def _is_on_a_chip() -> bool:
    return state.backend is not None and not state.backend.emulated


def _guarding_torch(text: str) -> contextlib.AbstractContextManager[None]:
    return pip_guard.guarded(text) if _is_on_a_chip() else contextlib.nullcontext()


def _guarded(name: str, magic: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(magic)
    def guarded(line: str, cell: str) -> Any:
        is_shell = name != "script" or re.search(r"\b(?:ba|da|z)?sh\b", line)
        with _guarding_torch(cell if is_shell and state.translating else ""):
            return magic(line, cell)

    return guarded


def _watched(shell: Any, run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def watched(cmd: str, *args: Any, **kwargs: Any) -> Any:
        backend = state.backend
        if backend is None or not state.translating:
            return run(cmd, *args, **kwargs)
        # IPython fills in {name} and $name from the frame above its own, which is now this one.
        command = shell.var_expand(cmd, depth=1 + kwargs.pop("depth", 0))
        with (
            _guarding_torch(command),
            _showing_npus(command, backend) as shown,
            _without_expansion(shell),
            task_queue.as_the_user_set_it(),
        ):
            return run(shown, *args, **kwargs)

    return watched


@contextlib.contextmanager
def _without_expansion(shell: Any) -> Iterator[None]:
    journal = Journal()
    try:
        journal.set(shell, "var_expand", lambda command, *args, **kwargs: command)
        yield
    finally:
        journal.undo()


@contextlib.contextmanager
def _showing_npus(command: str, backend: Backend) -> Iterator[str]:
    """The command, with each `nvidia-smi` replaced by one that prints our report, so that pipes still work."""
    if "nvidia-smi" not in command:
        yield command
        return
    with tempfile.TemporaryDirectory(prefix="npu_notebook_") as folder:
        # From the last to the first, so that the earlier positions stay right.
        for found in reversed(list(nvidia_smi_calls(command))):
            record(_SMI_RULE, "", "nvidia-smi", "npu-smi")
            path = Path(folder, str(found.start))
            path.write_text(report(backend, pip_guard.words_of(found)), encoding="utf-8")
            command = f"{command[: found.start]} cat {shlex.quote(str(path))} {command[found.end :]}"
        yield command
