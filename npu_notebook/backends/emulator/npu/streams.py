"""`torch.npu`'s streams and events. Work is done at once, and an event's time is the host's."""

import time
from typing import Any, cast

import torch

from npu_notebook.backends.emulator.npu.graphs import refuse_to_wait
from npu_notebook.backends.emulator.npu.utils import checked_index, current_device, init, set_device

__all__ = [
    "Event",
    "ExternalStream",
    "Stream",
    "StreamContext",
    "current_stream",
    "default_stream",
    "set_stream",
    "stream",
]


class Event(torch._C.Event):
    _recorded_at: float | None = None

    def __new__(cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> "Event":
        return super().__new__(cls, "npu", enable_timing=enable_timing, blocking=blocking)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def record(self, stream: Any = None) -> None:
        self._recorded_at = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        if self._recorded_at is None or end_event._recorded_at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._recorded_at - self._recorded_at) * 1000

    def wait(self, stream: Any = None) -> None:
        """It has already happened."""


class Stream(torch._C.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, **identity: Any) -> "Stream":
        init()
        where: Any = {} if identity else {"device": torch.device("npu", checked_index(device)), "priority": priority}
        return super().__new__(cls, **identity, **where)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def synchronize(self) -> None:
        refuse_to_wait()

    def record_event(self, event: Any = None) -> Event:
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        """It has already happened."""

    @property
    def npu_stream(self) -> int:
        return self.stream_id

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} npu_stream={self.stream_id:#x}>"


class ExternalStream(Stream):
    def __new__(cls, stream_ptr: int, device: Any = None, **kwargs: Any) -> "ExternalStream":
        """Here the only pointers are the `npu_stream` of other streams."""
        known: Any = default_stream(device)
        where = {"device_index": known.device_index, "device_type": known.device_type}
        return cast(ExternalStream, super().__new__(cls, stream_id=stream_ptr, **where))


def current_stream(device: Any = None) -> Stream:
    init()
    found = torch._C._accelerator_getStream(checked_index(device))
    return Stream(stream_id=found.stream_id, device_index=found.device_index, device_type=found.device_type)


def default_stream(device: Any = None) -> Stream:
    found = current_stream(device)
    return Stream(stream_id=0, device_index=found.device_index, device_type=found.device_type)


def set_stream(stream: Any) -> None:
    if stream is not None:
        torch._C._accelerator_setStream(stream)


class StreamContext:
    def __init__(self, stream_ctx: Any) -> None:
        self.stream = stream_ctx

    def __enter__(self) -> None:
        if self.stream is not None:
            self._device, self._stream = current_device(), current_stream(self.stream.device)
            set_stream(self.stream)

    def __exit__(self, *error: object) -> None:
        if self.stream is not None:
            set_stream(self._stream)
            set_device(self._device)


def stream(stream: Any) -> StreamContext:
    return StreamContext(stream)
