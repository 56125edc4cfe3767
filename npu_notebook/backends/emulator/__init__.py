"""A real torch device named `npu`, backed by host memory and CPU kernels. Importing this package imports no torch."""

from typing import Any

from npu_notebook.backend import Memory, Properties
from npu_notebook.backends import emulated_devices
from npu_notebook.backends.emulator.build import BuildError
from npu_notebook.settings import Settings
from npu_notebook.state import state

__all__ = ["BuildError", "EmulatorBackend"]


class EmulatorBackend:
    name = "emulator"
    device_type = "npu"
    emulated = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def activate(self) -> tuple[str, ...]:
        from npu_notebook.backends.emulator import registration

        registration.register()
        state.registered = self
        return (*registration.show(self.settings), *emulated_devices.notes(self.settings))

    def deactivate(self) -> None:
        if state.registered is self:
            from npu_notebook.backends.emulator import registration

            registration.hide()

    @property
    def module(self) -> Any:
        from npu_notebook.backends.emulator import npu

        return npu

    def properties(self) -> list[Properties]:
        return [emulated_devices.properties(self.settings, index) for index in range(self._count())]

    def memory(self) -> list[Memory | None]:
        total = emulated_devices.capacity(self.settings)
        if state.registered is not self:
            return [Memory(0, total, 0)] * self._count()
        from npu_notebook.backends.emulator.runtime import runtime

        return [Memory(pool.used, total, pool.peak) for pool in runtime.pools[: self._count()]]

    def _count(self) -> int:
        if state.registered is not self:
            return emulated_devices.visible_count(self.settings)
        from npu_notebook.backends.emulator.runtime import runtime

        return runtime.device_count()
