"""Triton kernels on the emulator. They run in Triton's own interpreter, which is loaded at the first launch."""

import functools
import importlib
import types
from typing import Any

import torch

from npu_notebook.backend import Backend
from npu_notebook.catalog.chips import CHIPS
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.state import state


def install(journal: Journal, backend: Backend) -> None:
    if backend.name == "emulator":
        when_imported(journal, "triton", functools.partial(_patch, journal, backend))


def _patch(journal: Journal, backend: Backend, triton: Any) -> None:
    if not hasattr(triton, "JITFunction"):  # a module of the user's with that name
        return

    def launching(name: str) -> Any:
        def method(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            from npu_notebook.patching.kernels import launching

            return getattr(launching, name)(*args, **kwargs)

        return method

    def bound(self: Any, owner: Any, kind: Any = None) -> Any:
        """As in `x.sum()`."""
        return types.MethodType(self, owner) if isinstance(owner, triton.language.tensor) else self

    journal.set(triton.JITFunction, "run", launching("launch"))
    journal.set(triton.JITFunction, "__call__", launching("call_inside_a_kernel"))
    journal.set(triton.JITFunction, "__get__", bound)
    journal.set(triton.runtime.Autotuner, "_bench", launching("try_a_configuration"))
    journal.set(triton.runtime.driver, "_active", _Driver(backend))
    if not state.is_reference:  # triton-ascend has it there, and code that sees an NPU looks for it
        journal.set(triton.language.math, "tanh", importlib.import_module("triton.language.extra.libdevice").tanh)


class _Driver:
    """What programs ask of Triton's driver. The names and keys are triton-ascend's, or CUDA's in the reference run."""

    def __init__(self, backend: Backend) -> None:
        self.utils, self._chip = self, CHIPS[backend.settings.chip]

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", 80, 32) if state.is_reference else GPUTarget("npu", self._chip.name, 0)

    def get_current_device(self) -> int:
        return torch.get_device_module("npu").current_device()

    def get_active_torch_device(self) -> torch.device:
        return torch.device("npu", self.get_current_device())

    def get_device_interface(self) -> Any:
        return torch.get_device_module("npu")

    def get_device_properties(self, device: int) -> dict[str, Any]:
        if state.is_reference:
            return {"max_shared_mem": 166912, "max_num_regs": 65536, "multiprocessor_count": 108, "warpSize": 32}
        return {"max_shared_mem": 1, "num_aicore": self._chip.cube_cores, "num_vectorcore": self._chip.vector_cores}

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        return None
