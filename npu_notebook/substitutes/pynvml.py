"""NVIDIA's management library, answered by `torch.npu`: count, name, memory and utilisation."""

import os
from dataclasses import dataclass
from typing import Any, NoReturn

from ._core import choice

__all__ = [
    "NVML_ERROR_DRIVER_NOT_LOADED",
    "NVML_ERROR_INVALID_ARGUMENT",
    "NVML_ERROR_LIBRARY_NOT_FOUND",
    "NVML_ERROR_NOT_SUPPORTED",
    "NVML_ERROR_UNINITIALIZED",
    "NVML_TEMPERATURE_GPU",
    "NVMLError",
    "NVMLError_DriverNotLoaded",
    "NVMLError_InvalidArgument",
    "NVMLError_LibraryNotFound",
    "NVMLError_NotSupported",
    "NVMLError_Uninitialized",
    "nvmlDeviceGetComputeRunningProcesses",
    "nvmlDeviceGetCount",
    "nvmlDeviceGetGraphicsRunningProcesses",
    "nvmlDeviceGetHandleByIndex",
    "nvmlDeviceGetIndex",
    "nvmlDeviceGetMemoryInfo",
    "nvmlDeviceGetName",
    "nvmlDeviceGetPowerUsage",
    "nvmlDeviceGetTemperature",
    "nvmlDeviceGetUtilizationRates",
    "nvmlInit",
    "nvmlInitWithFlags",
    "nvmlMemory_v2",
    "nvmlShutdown",
    "nvmlSystemGetDriverVersion",
]

NVML_ERROR_UNINITIALIZED = 1
NVML_ERROR_INVALID_ARGUMENT = 2
NVML_ERROR_NOT_SUPPORTED = 3
NVML_ERROR_DRIVER_NOT_LOADED = 9
NVML_ERROR_LIBRARY_NOT_FOUND = 12
NVML_TEMPERATURE_GPU = 0
nvmlMemory_v2 = 0x02000028
_users = 0


class NVMLError(Exception):
    value: int
    """NVML's code for the error."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if args and isinstance(args[0], int):
            self.value = args[0]


class NVMLError_DriverNotLoaded(NVMLError):
    value = NVML_ERROR_DRIVER_NOT_LOADED


class NVMLError_InvalidArgument(NVMLError):
    value = NVML_ERROR_INVALID_ARGUMENT


class NVMLError_LibraryNotFound(NVMLError):
    value = NVML_ERROR_LIBRARY_NOT_FOUND


class NVMLError_NotSupported(NVMLError):
    value = NVML_ERROR_NOT_SUPPORTED


class NVMLError_Uninitialized(NVMLError):
    value = NVML_ERROR_UNINITIALIZED


@dataclass(frozen=True)
class Handle:
    index: int


@dataclass(frozen=True)
class Memory:
    total: int
    free: int
    used: int
    reserved: int = 0
    """What the driver keeps for itself. torch_npu counts that as used."""


@dataclass(frozen=True)
class Utilization:
    gpu: int

    @property
    def memory(self) -> int:
        """NVML means the share of time in which memory was read or written."""
        choice.tell("torch_npu does not report how busy the memory is, so the utilisation's `memory` is 0.")
        return 0


def nvmlInit() -> None:
    global _users
    try:
        choice.operators()
    except ImportError as error:
        raise NVMLError_LibraryNotFound("torch_npu is not available.") from error
    _users += 1


def nvmlInitWithFlags(flags: int) -> None:
    nvmlInit()


def nvmlShutdown() -> None:
    global _users
    _npu()
    _users -= 1


def nvmlDeviceGetCount() -> int:
    if "ASCEND_RT_VISIBLE_DEVICES" in os.environ:
        choice.tell("NVML counts and numbers all devices. The substitute has only those that the process may see.")
    return _npu().device_count()


def nvmlDeviceGetHandleByIndex(index: int) -> Handle:
    if not 0 <= index < nvmlDeviceGetCount():
        raise NVMLError_InvalidArgument(f"There is no device {index}: this process sees {nvmlDeviceGetCount()}.")
    return Handle(index)


def nvmlDeviceGetIndex(handle: Handle) -> int:
    return handle.index


def nvmlDeviceGetName(handle: Handle) -> str:
    return _npu().get_device_name(handle.index)


def nvmlDeviceGetMemoryInfo(handle: Handle, version: int | None = None) -> Memory:
    free, total = _npu().mem_get_info(handle.index)
    return Memory(total, free, total - free)


def nvmlDeviceGetUtilizationRates(handle: Handle) -> Utilization:
    return Utilization(_npu().utilization(handle.index))


def nvmlSystemGetDriverVersion() -> NoReturn:
    _not_supported("the driver's version")


def nvmlDeviceGetTemperature(handle: Handle, sensor: int) -> NoReturn:
    _not_supported("the temperature")


def nvmlDeviceGetPowerUsage(handle: Handle) -> NoReturn:
    _not_supported("the power")


def nvmlDeviceGetComputeRunningProcesses(handle: Handle) -> NoReturn:
    _not_supported("the processes")


def nvmlDeviceGetGraphicsRunningProcesses(handle: Handle) -> NoReturn:
    _not_supported("the processes")


def _not_supported(what: str) -> NoReturn:
    raise NVMLError_NotSupported(f"The substitute for the NPU does not report {what}. Use `npu-smi info`.")


def _npu() -> Any:
    if not _users:
        raise NVMLError_Uninitialized("Call nvmlInit() first.")
    return choice.operators().npu
