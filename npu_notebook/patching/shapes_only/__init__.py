"""Shapes only: switches it on, and keeps values that were never computed from passing for results."""

import gc
import os

from npu_notebook.backend import Backend
from npu_notebook.errors import InputError
from npu_notebook.handover import TRIAL_VARIABLE
from npu_notebook.journal import Journal
from npu_notebook.state import is_shapes_only

_ON = (
    "Shapes only: large tensors have no values, so losses and other results mean nothing, and no weights are kept. "
    "Memory and the chip's limits are checked at the true size."
)
_LEFT_OVER = (
    "Some tensors that were made with shapes only still exist. They have no values, so make them again, or restart "
    "the kernel."
)

_guards = Journal()
"""These outlast `off` while a tensor without values is alive, or saving it would replace real weights."""
_guarding = False


def check(backend: Backend) -> None:
    if backend.settings.shapes_only and backend.name != "emulator":
        raise InputError(
            f"--shapes-only needs the emulator, not the {backend.name} backend. Add --backend emulator, which needs "
            "a C++ compiler."
        )


def refuse_without_values() -> None:
    """For work that judges values."""
    if is_shapes_only():
        raise InputError(
            "With shapes only there are no values to compare. Switch it off with --no-shapes-only, and use a model "
            "that fits in this machine's memory."
        )
    if _guarding and _any_is_unknown():
        raise InputError(_LEFT_OVER)


def install(journal: Journal, backend: Backend) -> tuple[str, ...]:
    """Returns what the user should be told."""
    if not (backend.settings.shapes_only or _guarding):
        return ()
    from npu_notebook.backends.emulator.runtime import runtime
    from npu_notebook.backends.emulator.shapes import add_meta_kernels
    from npu_notebook.patching.host import publishing
    from npu_notebook.patching.shapes_only import files, kept_tensors, loading, saving
    from npu_notebook.patching.shapes_only.wrapping import log

    add_meta_kernels()
    journal.on_undo(_stop_guarding_if_all_is_known)
    if not backend.settings.shapes_only:
        _stop_guarding_if_all_is_known()
        return (_LEFT_OVER,) if _guarding else ()
    if not _guarding:
        _guard()
    journal.on_undo(lambda: runtime.native.npu_set_shapes_only(False))
    runtime.native.npu_set_shapes_only(True)
    if TRIAL_VARIABLE not in os.environ:  # which has a view of the files, or was asked to do without
        files.protect(journal)
        publishing.install(journal, lambda method, repository: log(method, "not uploaded", repository))
    saving.follow_what_was_not_saved(journal)
    loading.install(journal)
    kept_tensors.install(journal)
    return (_ON,)


def _guard() -> None:
    global _guarding
    from npu_notebook.backends.emulator.runtime import runtime
    from npu_notebook.patching.shapes_only import checks, collectives, operators, reading, saving, sharing

    _guarding = True
    _guards.on_undo(lambda: runtime.native.npu_follow_unknown_values(False))
    runtime.native.npu_follow_unknown_values(True)
    for part in (reading, saving, sharing, collectives, operators, checks):
        part.install(_guards)


def _any_is_unknown() -> bool:
    from npu_notebook.backends.emulator import shapes

    if shapes.any_unknown():
        gc.collect()
    return shapes.any_unknown()


def _stop_guarding_if_all_is_known() -> None:
    global _guarding
    if not _any_is_unknown():
        _guards.undo()
        _guarding = False
