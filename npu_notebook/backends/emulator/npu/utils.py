"""`torch.npu`'s questions about devices, and its choice among them."""

from typing import Any

import torch

from npu_notebook.backends import emulated_devices
from npu_notebook.backends.emulator import hccl
from npu_notebook.backends.emulator.npu.graphs import refuse_to_wait
from npu_notebook.backends.emulator.runtime import runtime
from npu_notebook.catalog.torch_npu_names import why_missing

__all__ = [
    "_get_device_index",
    "_is_in_bad_fork",
    "_lazy_init",
    "can_device_access_peer",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "init",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "synchronize",
    "utilization",
]


def _get_device_index(device: Any = None, optional: bool = True, allow_cpu: bool = False) -> int:
    if isinstance(device, int):
        return device
    found = torch.device("npu" if device is None else device)
    if found.type == "cpu" and allow_cpu:
        return -1
    if found.type != "npu":
        raise ValueError(f"Expected a npu device, but got: {found}")
    return runtime.native.npu_current_device() if found.index is None else found.index


def checked_index(device: Any) -> int:
    index = _get_device_index(device)
    if not 0 <= index < runtime.device_count():
        raise AssertionError("Invalid device id")
    return index


def init() -> None:
    runtime.initialise()


_lazy_init = init


def is_initialized() -> bool:
    return runtime.native.npu_initialised() and not _is_in_bad_fork()


def _is_in_bad_fork() -> bool:
    return runtime.native.npu_forked()


def device_count() -> int:
    return runtime.device_count() if runtime.shown else 0


def is_available() -> bool:
    return device_count() > 0


def current_device() -> int:
    init()
    return runtime.native.npu_current_device()


def set_device(device: Any) -> None:
    init()
    index = _get_device_index(device)
    if index >= runtime.device_count():
        raise RuntimeError(
            "NPU function error: c10_npu::SetDevice(device), error code is 107001\n[Error]: Invalid device ID.\n"
            f"        Check whether the device ID is valid. The emulator has {runtime.device_count()} visible."
        )
    if index >= 0:
        runtime.native.npu_set_current_device(index)


class device:
    """Makes a device current inside a `with` block. A negative index changes nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = _get_device_index(device)

    def __enter__(self) -> None:
        self.prev_idx = runtime.native.npu_current_device()
        if self.idx >= 0:
            set_device(self.idx)

    def __exit__(self, *error: object) -> None:
        runtime.native.npu_set_current_device(self.prev_idx)


class device_of(device):
    def __init__(self, obj: Any) -> None:
        super().__init__(obj.device if obj.device.type == "npu" else -1)


def synchronize(device: Any = None) -> None:
    init()
    checked_index(device)
    refuse_to_wait()
    hccl.finish_pending()


def get_device_properties(device_name: Any = None) -> emulated_devices.DeviceProperties:
    init()
    return emulated_devices.DeviceProperties(emulated_devices.properties(runtime.settings, checked_index(device_name)))


def get_device_name(device_name: Any = None) -> str:
    return get_device_properties(device_name).name


def get_device_capability(device: Any = None) -> None:
    """Ascend has no compute capability."""


def is_bf16_supported(including_emulation: bool = False) -> bool:
    init()
    return runtime.chip.bfloat16


def can_device_access_peer(device_id: Any, peer_device_id: Any) -> bool:
    return checked_index(device_id) != checked_index(peer_device_id)


def utilization(device: Any = None) -> int:
    """Always 0: the emulator does not predict speed."""
    checked_index(device)
    return 0


def ipc_collect() -> None:
    """No memory is shared between processes."""


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    """The emulator has no CANN, so libraries leave out what only a newer one has."""
    return False


def get_soc_version() -> int:
    return runtime.chip.soc_version


def __getattr__(name: str) -> Any:
    raise AttributeError(why_missing("torch_npu.npu.utils", name))
