"""Where the allocator's events come from: the emulator's accounts, or torch_npu's own history."""

import functools
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from npu_notebook.backends.untraced import hide_from_dynamo
from npu_notebook.diagnostics.memory.origins import WORKSPACE, Origins
from npu_notebook.journal import Journal

_EMULATOR_BATCH, _CHIP_BATCH = 50_000, 1_000_000


class Event(NamedTuple):
    device: int
    address: int | None
    """None where the device ran out of memory."""
    size: int
    """Negative for a block that was given back."""
    reserved: int
    origin: int


class EmulatorSource:
    lost_events = False

    def __init__(self, origins: Origins, catch_up: Callable[[], None]) -> None:
        from npu_notebook.backends.emulator import npu
        from npu_notebook.backends.emulator.runtime import runtime

        self.npu: Any = npu
        self._runtime, self._origins, self._catch_up, self._calls = runtime, origins, catch_up, 0

    def start(self, journal: Journal) -> None:
        _site_kernel().source = self
        journal.on_undo(self._stop)
        self._runtime.native.npu_record_memory(True)

    def events(self) -> Iterator[Event]:
        numbers = iter(self.npu.memory.read_numbers(self._runtime.native.npu_memory_events))
        return map(Event, numbers, numbers, numbers, numbers, numbers)

    def segments(self) -> list[dict[str, Any]]:
        return self.npu.memory_snapshot()

    def spare(self) -> Callable[[int], int]:
        """Leave out the blocks that cannot matter. The function that is returned gives a device's peak with them."""
        native = self._runtime.native
        native.npu_spare_the_recording()
        return native.npu_highest_memory

    def describe(self, device: int) -> tuple[str, int]:
        """The chip's name, and the bytes that this process may use."""
        return self._runtime.chip.name, self._runtime.pools[device].limit

    def _stop(self) -> None:
        self._runtime.native.npu_record_memory(False)
        self.events()
        if any(self.npu.memory_reserved(index) > self.describe(index)[1] for index in range(self.npu.device_count())):
            self.npu.empty_cache()  # or later cells could use memory that the chip does not have

    def _site(self) -> int:
        self._calls += 1
        if self._calls % _EMULATOR_BATCH == 0:
            self._catch_up()
        return self._origins.number(sys._getframe())


@functools.cache
def _site_kernel() -> SimpleNamespace:
    """It stays registered, because another thread may be about to call it."""
    kernel = SimpleNamespace(library=torch.library.Library("npu_memory", "IMPL"))

    def site() -> int:
        return kernel.source._site()

    hide_from_dynamo(site.__code__)
    kernel.library.impl("site", site, "CPU")
    return kernel


class ChipSource:
    """It never initialises the NPU itself, since a process that has done so cannot fork its ranks."""

    def __init__(self, origins: Origins, catch_up: Callable[[], None]) -> None:
        self.npu: Any = torch.get_device_module("npu")
        self._origins, self._wanted = origins, False
        self._reserved: dict[int, int] = {}
        self._workspaces: dict[int, dict[int, int]] = {}
        self.lost_events = False

    def start(self, journal: Journal) -> None:
        journal.on_undo(self._stop)
        self._wanted = True
        self.npu._lazy_call(self._restart)

    def events(self) -> Iterator[Event]:
        if not self.npu.is_initialized():
            return
        traces, reserved = self.npu.memory._snapshot()["device_traces"], dict(self._reserved)
        self._restart()
        for device, trace in enumerate(traces):
            self.lost_events |= len(trace) >= _CHIP_BATCH
            now = reserved.get(device, 0)
            workspaces, trace = _without_workspaces(trace)
            known, self._workspaces[device] = self._workspaces.get(device, {}), workspaces
            for address, _ in known.items() - workspaces.items():
                yield Event(device, address, -1, now, 0)
            for address, size in workspaces.items() - known.items():
                now += size
                yield Event(device, address, size, now, self._origins.known.index(WORKSPACE))
            for entry in trace:
                action, size = entry["action"], entry["size"]
                if action in ("segment_alloc", "segment_map"):
                    now += size
                elif action in ("segment_free", "segment_unmap"):
                    now -= size
                elif action == "alloc":  # the history has the size that was asked for
                    padded = (size + 32 + 511) // 512 * 512
                    yield Event(
                        device, entry["addr"], padded, now, self._origins.number(_as_frame(entry.get("frames", [])))
                    )
                elif action == "free_requested":
                    yield Event(device, entry["addr"], -1, now, 0)
                elif action == "oom":
                    yield Event(device, None, size, now, 0)

    def segments(self) -> list[dict[str, Any]]:
        if not self.npu.is_initialized():
            return []
        snapshot = self.npu.memory._snapshot()
        for device, trace in enumerate(snapshot["device_traces"]):
            self._workspaces[device] = _without_workspaces(trace)[0]
        for segment in snapshot["segments"]:
            if segment["address"] in self._workspaces.get(segment["device"], ()):  # which torch_npu calls inactive
                segment["blocks"] = [{**block, "state": "active_allocated"} for block in segment["blocks"]]
        return snapshot["segments"]

    def describe(self, device: int) -> tuple[str, int]:
        properties = self.npu.get_device_properties(device)
        return properties.name, properties.total_memory

    def _restart(self) -> None:
        """torch_npu has only private calls for its history, and forgets it only when it is switched off."""
        if self._wanted:
            self.npu.memory._record_memory_history(None, stacks="python")
            self.npu.memory._record_memory_history("all", "alloc", "python", max_entries=_CHIP_BATCH)
            self._reserved = {}
            for segment in self.npu.memory_snapshot() if self.npu.is_initialized() else ():
                self._reserved[segment["device"]] = self._reserved.get(segment["device"], 0) + segment["total_size"]

    def _stop(self) -> None:
        self._wanted = False
        if self.npu.is_initialized():
            self.npu.memory._record_memory_history(None, stacks="python")


def _without_workspaces(trace: list[dict[str, Any]]) -> tuple[dict[int, int], list[dict[str, Any]]]:
    """With TASK_QUEUE_ENABLE=2, every trace begins with three entries for each block that kernels use as workspace."""
    workspaces = {each["addr"]: each["size"] for each in trace if each["action"] == "workspace_snapshot"}
    return workspaces, trace[3 * len(workspaces) :]


def _as_frame(stack: list[dict[str, Any]]) -> Any:
    """The history's stack, which starts at the innermost call, with the attributes of real frames."""
    frame = None
    for step in reversed(stack):
        code = SimpleNamespace(co_filename=step["filename"], co_name=step["name"])
        frame = SimpleNamespace(f_code=code, f_lineno=step["line"], f_back=frame, f_globals={})
    return frame
