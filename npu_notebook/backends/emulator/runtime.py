"""The controls of the compiled device."""

import ctypes
from pathlib import Path
from typing import Any

from npu_notebook.backends import emulated_devices
from npu_notebook.backends.support import fallbacks
from npu_notebook.catalog.chips import CHIPS, Chip
from npu_notebook.catalog.operators import table_for
from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.settings import Settings


class Pool(ctypes.Structure):
    """One device's memory, in bytes: `Pool` of accounts.h."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("used", "peak", "capacity", "limit", "refusals"))


class Runtime:
    native: Any = None
    pools: Any
    settings = Settings()
    shown = False
    _fixed_count: int | None = None

    def load(self, path: Path) -> None:
        native = ctypes.PyDLL(str(path))
        native.npu_register.restype = ctypes.c_char_p
        native.npu_initialised.restype = native.npu_forked.restype = native.npu_set_inside.restype = ctypes.c_bool
        native.npu_draws.restype = native.npu_next_seed.restype = native.npu_highest_memory.restype = ctypes.c_int64
        native.npu_pools.restype = ctypes.POINTER(Pool * MAX_DEVICES)
        self.pools = native.npu_pools().contents
        self.native = native

    @property
    def chip(self) -> Chip:
        return CHIPS[self.settings.chip]

    def show(self, settings: Settings) -> None:
        self.settings, self._fixed_count = settings, None
        self.native.npu_set_capacity(ctypes.c_int64(emulated_devices.capacity(settings)))
        self.native.npu_forget_answers()
        self.native.npu_set_devices(self.device_count())
        if self.native.npu_initialised() and not self.native.npu_forked():
            self.initialise()
        self.native.npu_show(ctypes.c_bool(True))
        self.shown = True

    def hide(self) -> None:
        self.shown = False
        self.native.npu_show(ctypes.c_bool(False))

    def device_count(self) -> int:
        """As on the chip, the mask is read until the device is initialised."""
        return emulated_devices.visible_count(self.settings) if self._fixed_count is None else self._fixed_count

    def initialise(self) -> None:
        if self.native.npu_forked():
            raise RuntimeError(
                "Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, "
                "you must use the 'spawn' start method"
            )
        if self._fixed_count is None:
            self.native.npu_set_fallbacks("\n".join(fallbacks(table_for(self.settings.torch_npu))).encode())
            self.native.npu_set_devices(count := self.device_count())
            self.native.npu_initialise()
            self._fixed_count = count


runtime = Runtime()
