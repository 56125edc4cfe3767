"""A dry run on the CPU, for machines with no C++ compiler: calls are recorded, device mistakes are not caught."""

import functools
import importlib
from typing import Any

from npu_notebook.backend import Memory, Properties
from npu_notebook.backends import emulated_devices
from npu_notebook.catalog.versions import numbers
from npu_notebook.settings import Settings


class CpuBackend:
    name = "cpu"
    device_type = "cpu"
    emulated = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def activate(self) -> tuple[str, ...]:
        if numbers(importlib.import_module("torch").__version__) < (2, 6):
            # Its import asserts that torch.cuda.Event is torch's own, and every optimizer imports it.
            importlib.import_module("torch._dynamo")
        return ("Tensors stay on the CPU: calls are recorded, but tensors on the wrong device are not detected.",)

    def deactivate(self) -> None:
        """It registers nothing."""

    @functools.cached_property
    def module(self) -> Any:
        from npu_notebook.backends.cpu.module import CpuModule

        return CpuModule(self.settings)

    def properties(self) -> list[Properties]:
        return [
            emulated_devices.properties(self.settings, index)
            for index in range(emulated_devices.visible_count(self.settings))
        ]

    def memory(self) -> list[Memory | None]:
        return [None] * emulated_devices.visible_count(self.settings)
