"""On and off: picks a backend, applies the patches, and arms child processes."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from npu_notebook import settings as checks
from npu_notebook.backend import Backend
from npu_notebook.backends.ascend import installed
from npu_notebook.backends.choose import check_torch, choose
from npu_notebook.backends.emulator import BuildError
from npu_notebook.calllog.log import call_log
from npu_notebook.catalog.operators import check_version
from npu_notebook.errors import BackendError
from npu_notebook.handover import inherited
from npu_notebook.journal import Journal
from npu_notebook.launch import children, two_ranks
from npu_notebook.patching import shapes_only
from npu_notebook.settings import Settings
from npu_notebook.state import state

_CHECKS: dict[str, Callable[[Any], Any]] = {
    "backend": checks.check_backend,
    "chip": checks.check_chip,
    "devices": checks.check_devices,
    "memory": checks.check_memory,
    "torch_npu": check_version,
    "native": checks.check_native,
    "strict": checks.check_switch,
    "fallback": checks.check_switch,
    "float32": checks.check_switch,
    "shapes_only": checks.check_switch,
}
_lock = threading.RLock()


@dataclass(frozen=True)
class Status:
    on: bool
    """Whether CUDA calls are being translated."""
    backend: str | None
    """None where neither `enable` nor `emulate` is in force."""
    emulated: bool
    chip: str | None
    """None on `ascend`, where asking would initialise the NPU: see `devices()`."""
    devices: int
    calls: int
    notes: tuple[str, ...]
    strict: bool = False
    fallback: bool = False
    shapes_only: bool = False
    float32: bool = False


def enable(
    backend: str | None = None,
    chip: str | None = None,
    devices: int | None = None,
    memory: int | str | None = None,
    torch_npu: str | None = None,
    native: str | Iterable[str] | None = None,
    strict: bool | None = None,
    fallback: bool | None = None,
    shapes_only: bool | None = None,
    float32: bool | None = None,
) -> Status:
    """Switch the transfer on. An option that you leave out keeps its value, until `disable` resets it.

    Args:
        backend: `ascend`, `emulator`, `cpu`, or `auto` for the first of these that is available.
        chip: The chip to emulate, such as `Ascend910B4`.
        devices: How many devices to emulate.
        memory: The memory of each emulated device, in bytes or as text such as `16GiB`.
        torch_npu: Predict which operators are supported in this version of torch_npu.
        native: Report CUDA as unavailable to these packages too, so that they use their own NPU code.
        strict: Work around nothing. The emulator then raises an error for an operator that the chip would refuse.
        fallback: Run a refused operator on the CPU if it has no workaround. On by default, except with `strict`.
        shapes_only: On the emulator, give large tensors a shape but no values, so that a model of any size can run.
        float32: Compute float64 and complex128 in single precision, for speed.

    Returns:
        The new `Status`.
    """
    wanted = settings_with(
        backend=backend,
        chip=chip,
        devices=devices,
        memory=memory,
        torch_npu=torch_npu,
        native=native,
        strict=strict,
        fallback=fallback,
        shapes_only=shapes_only,
        float32=float32,
    )
    return switch_to(wanted, translating=True)


def emulate(
    chip: str | None = None,
    devices: int | None = None,
    memory: int | str | None = None,
    torch_npu: str | None = None,
    strict: bool | None = None,
    fallback: bool | None = None,
    shapes_only: bool | None = None,
) -> Status:
    """Provide the emulated device without the transfer, for ported code. `disable` hides it again.

    Args:
        chip: The chip to emulate, such as `Ascend910B4`.
        devices: How many devices to emulate.
        memory: The memory of each emulated device, in bytes or as text such as `16GiB`.
        torch_npu: Predict which operators are supported in this version of torch_npu.
        strict: On the emulator, raise an error instead of a warning for an operator that the chip would refuse.
        fallback: If the chip refuses an operator, run it on the CPU. This has priority over `strict`.
        shapes_only: On the emulator, give large tensors a shape but no values, so that a model of any size can run.

    Returns:
        The new `Status`.
    """
    wanted = settings_with(
        backend="emulator",
        chip=chip,
        devices=devices,
        memory=memory,
        torch_npu=torch_npu,
        strict=strict,
        fallback=fallback,
        shapes_only=shapes_only,
    )
    return switch_to(wanted, translating=False)


def disable() -> Status:
    """Switch the transfer off, hide the emulated device, and return the new `Status`. The call log is kept."""
    with _lock:
        if state.journal is not None:
            state.journal.undo()
    return status()


@contextlib.contextmanager
def transfer(*args: Any, **options: Any) -> Iterator[Status]:
    """Switch the transfer on for one `with` block. The earlier state is restored afterwards.

    Args:
        *args: The positional arguments of `enable`.
        **options: The keyword arguments of `enable`.
    """
    backend, was_on = state.backend, state.translating
    try:
        yield enable(*args, **options)
    finally:
        if backend is None:
            disable()
        else:
            switch_to(backend.settings, was_on)


def status() -> Status:
    """Say whether the transfer is on, and with which backend and devices.

    Returns:
        A `Status`, with `on`, `backend`, `emulated`, `chip`, `devices`, `calls`, `notes`, `strict`, `fallback`,
        `shapes_only` and `float32`.
    """
    backend, calls = state.backend, sum(row.count for row in call_log().rows())
    if backend is None:
        return Status(False, None, False, None, 0, calls, ())
    emulated, settings, devices = backend.emulated, backend.settings, backend.module.device_count()
    chip = settings.chip if emulated else None
    options = settings.strict, settings.mode(state.translating).fallback, settings.shapes_only, settings.float32
    return Status(state.translating, backend.name, emulated, chip, devices, calls, state.notes, *options)


def settings_with(base: Settings | None = None, **options: Any) -> Settings:
    """The settings in force, changed by the options that are not None. Raises InputError."""
    given = {name: _CHECKS[name](value) for name, value in options.items() if value is not None}
    if state.backend is not None and given.get("backend") == "auto":
        del given["backend"]
    return replace(state.backend.settings if state.backend else base or Settings(), **given)


def switch_to(settings: Settings, translating: bool) -> Status:
    with _lock:
        backend = choose(settings)
        if state.backend and (state.backend.settings, state.translating) == (backend.settings, translating):
            return status()
        try:
            _start(backend, translating)
        except BuildError as error:
            if settings.backend != "auto":
                raise
            _start(choose(replace(settings, backend="cpu")), translating, f"The emulator is not available. {error}")
        return status()


def _start(backend: Backend, translating: bool, *notes: str) -> None:
    check_torch(backend)
    shapes_only.check(backend)
    if backend.emulated or inherited():  # in a child, this import switches on what was handed over
        _import_torch_alone()
    disable()
    journal = Journal()
    try:
        journal.set(state, "journal", journal)
        journal.set(state, "backend", backend)
        if translating:
            from npu_notebook.patching.host import environment

            environment.install(journal, backend)
        journal.on_undo(_refresh_libraries)
        journal.on_undo(backend.deactivate)
        notes += backend.activate()

        from npu_notebook.patching import apply, areas, chip_limits, kernels

        notes += shapes_only.install(journal, backend)
        journal.set(state, "notes", (*notes, *chip_limits.install(journal, backend, translating), *_warnings()))
        kernels.install(journal, backend)
        _refresh_libraries()
        if translating:
            apply.translate(journal, backend)
        else:
            areas.compiler.run_eagerly_where_inductor_cannot(journal)
        if backend.settings.shapes_only:
            two_ranks.install(journal)
        children.arm(journal, backend.settings, transfer=translating)
    except BaseException:
        journal.undo()
        raise


def _refresh_libraries() -> None:
    if "torch" in sys.modules:  # on `ascend`, its import may just have failed
        from npu_notebook.patching.host import libraries

        libraries.refresh()


def _import_torch_alone() -> None:
    """Where torch_npu is installed, torch would load it, and so fail or take the emulator's slot."""
    changes = Journal()
    try:
        if "torch" not in sys.modules and installed():
            changes.set_item(os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
        import torch  # noqa: F401
    except Exception as error:
        raise BackendError(f"torch cannot be imported ({error}). Run %npu_doctor, or `npu-notebook doctor`.") from error
    finally:
        changes.undo()


def _warnings() -> Iterator[str]:
    upstream = sys.modules.get("torch_npu.contrib.transfer_to_npu")
    if hasattr(upstream, "_init"):  # which the emulator's lacks
        yield (
            "torch_npu's transfer_to_npu is already imported. Its own patches cannot be undone or recorded: remove "
            "that import (and TORCH_TRANSFER_TO_NPU), and restart the kernel."
        )
