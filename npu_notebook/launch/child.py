"""In a child process: switches on what the parent handed over, as soon as torch has been imported."""

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from npu_notebook.catalog.substitutes import SUBSTITUTED
from npu_notebook.errors import NpuNotebookError
from npu_notebook.handover import Handover, inherited
from npu_notebook.import_hooks import Find, add_hook, around_loading
from npu_notebook.journal import Journal
from npu_notebook.launch import repeatable
from npu_notebook.launch.reach import follow_own_environments, mark_as_reached
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import Started
from npu_notebook.records.orders import orders

_until_torch = Journal()


def rewrite_user_code() -> None:
    """Code that is compiled before torch is imported must have its device checks rewritten too."""
    from npu_notebook.patching.device_checks import install

    install.rewrite_user_code(_until_torch)
    add_hook(_until_torch, _start_for_a_substitute)
    follow_own_environments(_until_torch)


def follow_orders() -> None:
    """Under `check`, at the start of every Python."""
    from npu_notebook.diagnostics.jobs import incidents, probes

    if given := orders():
        repeatable.install()
        incidents.watch()
        probes.install(given)


def _start_for_a_substitute(name: str, find: Find) -> ModuleSpec | None:
    """A script may import flash_attn before torch. Only the transfer can serve it, and that starts with torch."""
    if name not in SUBSTITUTED or "torch" in sys.modules:
        return None
    importlib.import_module("torch")
    return next(filter(None, (finder.find_spec(name, None) for finder in list(sys.meta_path))), None)


def spec_that_starts(name: str, finder: Any) -> ModuleSpec | None:
    """The spec of `torch` or `torch_npu`, whichever is asked for first. The finder goes back until it is run."""
    handover = inherited()
    if handover is None:
        return None
    mark_as_reached()
    spec = importlib.util.find_spec(name)
    sys.meta_path.insert(0, finder)
    if name == "torch_npu" and (spec is None or handover.settings.backend in ("emulator", "cpu")):
        finder.busy = False
        importlib.import_module("torch")  # which brings the emulator's torch_npu
        return getattr(sys.modules.get(name), "__spec__", None)
    if spec is not None:
        around_loading(spec, functools.partial(_then_start, finder, handover))
    return spec


@contextlib.contextmanager
def _then_start(finder: Any, handover: Handover, module: ModuleType) -> Iterator[None]:
    sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]
    changes = Journal()
    try:
        if handover.settings.backend in ("emulator", "cpu"):  # a real torch_npu would take the slot
            changes.set_item(os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
        yield
    finally:
        changes.undo()
    if handover.transfer or not orders():  # a port's code needs the probes too
        _until_torch.undo()
    _start(handover)


def _start(handover: Handover) -> None:
    from npu_notebook.diagnostics.jobs import reporting
    from npu_notebook.launch.children import join
    from npu_notebook.launch.current_rank import current_rank

    join()
    switch = importlib.import_module("npu_notebook.switch")  # the one way back up: a child starts from here
    try:
        status = switch.switch_to(handover.settings, handover.transfer)
    except NpuNotebookError as error:
        print(f"npu_notebook could not start in this process: {error}", file=sys.stderr)
        if handover.required:
            raise SystemExit(2) from None
    else:
        if given := orders():
            repeatable.install_in_torch(given)
        if status.backend != "cpu":
            reporting.start(current_rank)
        outbox().send(Started(status.backend, status.emulated, status.notes))
