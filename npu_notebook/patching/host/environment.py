"""Mirrors CUDA's environment variables into Ascend's: those set already, and those that the program sets."""

import os
from typing import Any

from npu_notebook.backend import Backend
from npu_notebook.backends import emulated_devices
from npu_notebook.backends.ascend import installed, keeps_first_device_count
from npu_notebook.calllog.record import record
from npu_notebook.catalog.environment import (
    ALLOCATOR,
    ANY_ALLOCATOR,
    VARIABLES,
    VISIBLE_DEVICES,
    Variable,
    readable_by_torch,
    translate_value,
    within_mask,
)
from npu_notebook.catalog.rules import Rule
from npu_notebook.catalog.versions import LAST_TORCH_NPU_WITH_ONE_ALLOCATOR_VARIABLE, numbers
from npu_notebook.journal import Journal
from npu_notebook.state import state

_OURS = "NPU_NOTEBOOK_MIRRORED"
"""Lists `NAME=value` for each Ascend variable that was mirrored, so a child can tell it from one the user set."""
_FOLLOWED = {**VARIABLES, ANY_ALLOCATOR: ALLOCATOR}
"""Where two names set one thing, the first wins, as on CUDA."""
_ASCEND = {variable.ascend: variable for variable in VARIABLES.values()}


def install(journal: Journal, backend: Backend) -> None:
    """Call this before the backend is activated: a mask decides which devices it sees."""
    mirror = _Mirror(backend)
    journal.on_undo(mirror.restore)
    for name in _FOLLOWED:
        if name in os.environ:
            mirror.follow(name, at_start=True)

    environ = type(os.environ)
    set_item, delete_item = environ.__setitem__, environ.__delitem__

    def __setitem__(self: Any, key: str, value: str) -> None:
        set_item(self, key, value)
        if state.journal is journal and not mirror.writing:
            if key in _FOLLOWED:
                mirror.follow(key)
            elif key in _ASCEND:
                mirror.follow_own(key)

    def __delitem__(self: Any, key: str) -> None:
        delete_item(self, key)
        if state.translating and state.journal is journal and not mirror.writing:
            if key in _FOLLOWED:
                mirror.forget(key)
            elif key in _ASCEND:
                mirror.follow_own(key)

    journal.set(environ, "__setitem__", __setitem__)
    journal.set(environ, "__delitem__", __delitem__)


class _Mirror:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.chosen: dict[str, str] = {}
        """The followed variables, with the values that the user gave them."""
        self.written: dict[str, str | None] = {}
        self.writing = False
        self.before = {name: os.environ.get(name) for name in (_OURS, *_ASCEND)}
        inherited = os.environ.get(_OURS, "").split(";")
        self.own = {
            name: value
            for name in _ASCEND
            if (value := os.environ.get(name)) is not None and f"{name}={value}" not in inherited
        }
        """Ascend's variables, with the values that the user gave them."""

    def follow(self, name: str, at_start: bool = False) -> None:
        value = self.chosen[name] = self.before[name] = os.environ[name]
        if name == ALLOCATOR.cuda and not self.backend.emulated and readable_by_torch(value) != value:
            self.write(name, readable_by_torch(value))
        # At the start, the user's mask may be one that a parent has already narrowed.
        self._translate(_FOLLOWED[name], narrows=not at_start)

    def follow_own(self, name: str) -> None:
        self.before[name] = os.environ.get(name)
        self.written.pop(name, None)
        self.own.pop(name, None)
        if name in os.environ:
            self.own[name] = os.environ[name]
        if _OURS in self.written:
            self._list_ours()
        if name == ALLOCATOR.ascend and ANY_ALLOCATOR in self.chosen:
            self._translate(ALLOCATOR)

    def forget(self, name: str) -> None:
        if self.chosen.pop(name, None) is not None:
            self.written.pop(name, None)
            self._translate(_FOLLOWED[name])

    def _translate(self, variable: Variable, narrows: bool = False) -> None:
        source = next((name for name in self._sources(variable) if name in self.chosen), None)
        own, target = self.own.get(variable.ascend), variable.ascend
        if source is None:
            self.write(target, own)
            return
        new, difference = translate_value(variable, self.chosen[source])
        only_one_name = variable is ALLOCATOR and ANY_ALLOCATOR in self.chosen and _reads_any_allocator()
        if own is not None:
            if new != own:
                new = within_mask(own, new) if variable is VISIBLE_DEVICES and narrows else own
                effect = "wins" if new == own else "holds the devices from which CUDA's ids choose"
                difference = f"Your own {target}={own} {effect}."
            if only_one_name:
                self.write(ANY_ALLOCATOR, None)
        elif variable is VISIBLE_DEVICES and new is not None:
            new, difference = self._fit_to_devices(new, difference)
        elif only_one_name:
            self.write(target, None)
            target, new = ANY_ALLOCATOR, new or ""
        if new != os.environ.get(target):
            difference = _too_late(variable) or difference
        self.write(target, new)
        rule = Rule("os.environ", "special", "approximate" if difference else "exact", difference or variable.note)
        record(rule, source, f"{source}={self.chosen[source]}", "" if new is None else f"{target}={new}")

    @staticmethod
    def _sources(variable: Variable) -> list[str]:
        return [name for name, followed in _FOLLOWED.items() if followed is variable]

    def _fit_to_devices(self, mask: str, difference: str) -> tuple[str, str]:
        """The ids name the author's GPUs. Were they kept, the emulator would have no device and the code the CPU."""
        ids, present = [int(word) for word in mask.split(",")], emulated_devices.present(self.backend.settings, mask)
        if not self.backend.emulated or ids[-1] < present:
            return mask, difference
        fitted = ",".join(map(str, range(min(len(ids), present))))
        return fitted, (
            f"The ids were renumbered, because there is no device {ids[-1]} here. To emulate it, use --devices."
        )

    def write(self, name: str, value: str | None) -> None:
        self.written[name] = value
        self._put(name, value)
        self._list_ours()

    def _list_ours(self) -> None:
        """What comes from the user's own value is not listed, so that a child stays within it too."""
        ours = (f"{key}={text}" for key, text in self.written.items() if key != _OURS and key not in self.own)
        self.written[_OURS] = ";".join(ours)
        self._put(_OURS, self.written[_OURS])

    def restore(self) -> None:
        for name, value in self.written.items():
            if name == _OURS or os.environ.get(name) == value:
                self._put(name, self.before[name])

    def _put(self, name: str, value: str | None) -> None:
        self.writing = True
        try:
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        finally:
            self.writing = False


def _reads_any_allocator() -> bool:
    version = installed()
    return version is None or numbers(version) > LAST_TORCH_NPU_WITH_ONE_ALLOCATOR_VARIABLE


def _too_late(variable: Variable) -> str:
    if state.registered is None:
        return ""
    if state.registered.module.is_initialized():
        return "The NPU is already initialised, so this affects only child processes. Set it earlier."
    if variable is VISIBLE_DEVICES and keeps_first_device_count():
        return (
            "This torch_npu has already counted its devices, so this affects only child processes. Set it before `on`."
        )
    return ""
