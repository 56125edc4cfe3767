"""The backend that puts tensors on a real NPU."""

import importlib
import importlib.metadata
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from npu_notebook.backend import Memory, Properties
from npu_notebook.backends.ascend import hf32, npu_smi, task_queue
from npu_notebook.backends.ascend.properties import broken, no_device, probed_fields, to_properties
from npu_notebook.backends.ascend.query import read_properties
from npu_notebook.catalog.versions import FIRST_TORCH_NPU_THAT_RECOUNTS, numbers
from npu_notebook.errors import BackendError
from npu_notebook.journal import Journal
from npu_notebook.settings import Settings
from npu_notebook.state import state

T = TypeVar("T")


def installed() -> str | None:
    """torch_npu's version, from its distribution's metadata. The emulator's `torch_npu` has none."""
    try:
        return importlib.metadata.version("torch_npu")
    except importlib.metadata.PackageNotFoundError:
        return None


def keeps_first_device_count() -> bool:
    """Whether it is too late to choose the visible devices, though the NPU is not initialised."""
    return _loaded_npu() is not None and numbers(installed() or "") < FIRST_TORCH_NPU_THAT_RECOUNTS


class AscendBackend:
    name = "ascend"
    device_type = "npu"
    emulated = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._changes = Journal()

    def activate(self) -> tuple[str, ...]:
        """Import torch_npu and check that it sees a device. The NPU stays uninitialised."""
        task_queue.remember_choice()
        if _loaded_npu() is None:
            _import_torch_npu()
        if self.module.device_count() == 0:
            raise no_device()
        state.registered = self
        # torch_npu's own asks CANN, which then keeps the visible devices of that moment. Counting asks the driver.
        self._changes.set(self.module, "is_available", self._is_available)
        hf32.defer_until_initialised(self._changes, self.module)
        task_queue.hand_to_children(self._changes)
        asked, usual = self.settings, Settings()
        ignored = (asked.chip, asked.memory) != (usual.chip, usual.memory) or asked.devices > self.module.device_count()
        return ("--chip, --devices and --memory are for the emulator, and are ignored.",) if ignored else ()

    def _is_available(self) -> bool:
        return bool(self.module.device_count())

    def deactivate(self) -> None:
        """The chip is the machine's, not ours: `npu` stays usable."""
        self._changes.undo()

    @property
    def module(self) -> Any:
        return _loaded_npu()

    def properties(self) -> list[Properties]:
        npu = _initialised_npu()
        if npu is None:
            _require_installed()
            devices = probed_fields()
        else:
            index = next(iter(_devices_in_use(npu)), npu.current_device())
            devices = _ask(npu, index, lambda: read_properties(npu))
        if not devices:
            raise no_device()
        return [to_properties(index, fields) for index, fields in enumerate(devices)]

    def memory(self, report: npu_smi.Report | None = None) -> list[Memory | None]:
        """Counts every process's share, as npu-smi does. The runtime is asked only about devices already open.

        A caller that has just read npu-smi passes its `report`, which saves a second run.
        """
        loaded, npu = _loaded_npu(), _initialised_npu()
        count = loaded.device_count() if loaded else len(self.properties())
        found = {index: _memory_from_runtime(npu, index) for index in _devices_in_use(npu)} if npu else {}
        if len(found) < count:
            for index, chip in enumerate((report or npu_smi.read()).visible()):
                if chip.memory_used is not None and chip.memory_total is not None:
                    found.setdefault(index, Memory(chip.memory_used, chip.memory_total))
        return [found.get(index) for index in range(count)]


def _loaded_npu() -> Any:
    """The real `torch.npu`, if it is imported. Only the real torch_npu has a compiled `_C`."""
    torch_npu = sys.modules.get("torch_npu")
    return getattr(torch_npu, "npu", None) if hasattr(sys.modules.get("torch_npu._C"), "_npu_init") else None


def _initialised_npu() -> Any:
    npu = _loaded_npu()
    return npu if npu is not None and npu.is_initialized() else None


def _require_installed() -> None:
    if installed() is None:
        raise BackendError(
            "The ascend backend needs torch_npu, which is not installed. On an Ascend machine, %npu_doctor names "
            "the version to install. Without a chip, use --backend emulator."
        )


def _import_torch_npu() -> None:
    _require_installed()
    torch = sys.modules.get("torch")
    if torch is not None and torch._C._get_privateuse1_backend_name() != "privateuseone":
        # torch has one slot for such a device, and torch_npu aborts the process if it is taken.
        raise BackendError(
            "torch_npu cannot load: another device, such as the emulator, is loaded. Restart the kernel."
        )
    # Try it in another process first: a failed import can crash this one, or leave it unable to import torch.
    if not probed_fields():
        raise no_device()
    try:
        importlib.import_module("torch")
        importlib.import_module("torch_npu")
    except Exception as error:
        symptom = f"{error} It loads in a new process, so restart the kernel."
        raise broken(symptom, traceback.format_exc()) from error


def _devices_in_use(npu: Any) -> list[int]:
    """Setting any other device would open it, which takes memory there."""
    return [index for index in range(npu.device_count()) if npu.max_memory_reserved(index)]


def _ask(npu: Any, index: int, question: Callable[[], T]) -> T:
    """A thread with no device has no context (107002), and the caller's current device must not change."""

    def on_the_device() -> T:
        npu.set_device(index)
        return question()

    with ThreadPoolExecutor(1, thread_name_prefix="npu_notebook") as thread:
        return thread.submit(on_the_device).result()


def _memory_from_runtime(npu: Any, index: int) -> Memory:
    free, total = _ask(npu, index, lambda: npu.mem_get_info(index))
    given_back = npu.max_memory_reserved(index) - npu.memory_reserved(index)
    return Memory(total - free, total, peak=min(total, total - free + given_back))
