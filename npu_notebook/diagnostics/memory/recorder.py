"""Feeds the allocator's events to each recording that is open in this process."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from npu_notebook.backends.untraced import hide_from_dynamo
from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.diagnostics.memory import owners
from npu_notebook.diagnostics.memory.ledger import Block, Ledger
from npu_notebook.diagnostics.memory.origins import EARLIER, Origins
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.memory.sources import ChipSource, EmulatorSource
from npu_notebook.diagnostics.memory.usage import Usage
from npu_notebook.diagnostics.watching import on_chip
from npu_notebook.handover import TWO_RANKS_VARIABLE
from npu_notebook.journal import Journal
from npu_notebook.records.orders import orders
from npu_notebook.state import is_shapes_only

_REFUSAL = re.compile(r"NPU out of memory\. Tried to allocate ([0-9.]+) (bytes|[KMG]iB) \(NPU ([0-9]+)")
_ALLOCATED = re.compile(r"([0-9.]+) (bytes|[KMG]iB) already allocated")
_UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def refusal_in(error: BaseException | None) -> tuple[int, int] | None:
    """The device and the bytes of an error that says that the chip is full. A full host is another matter."""
    found = _REFUSAL.search(str(error)) if isinstance(error, RuntimeError) else None
    if found is None or "emulator's host" in found.string:
        return None
    return int(found[3]), int(float(found[1]) * _UNITS[found[2]])


def allocated_in(error: BaseException | None) -> int:
    """The bytes that were in use when the device ran out of memory, as rounded in the error's text."""
    found = _ALLOCATED.search(str(error))
    return int(float(found[1]) * _UNITS[found[2]]) if found else 0


class _Feed:
    """The allocator has one history, which the recordings share."""

    def __init__(self) -> None:
        self.emulated, self.origins, self.journal = not on_chip(), Origins(), Journal()
        self.source = (EmulatorSource if self.emulated else ChipSource)(self.origins, self.catch_up)
        self.recordings: list[Recording] = []
        self.lock = threading.RLock()

    def start(self) -> None:
        self.source.start(self.journal)
        for hook in (_Feed._before_step, _Feed._after_step, _Feed._new_parameter):
            hide_from_dynamo(hook.__code__)
        self.journal.on_undo(register_optimizer_step_pre_hook(self._before_step).remove)
        self.journal.on_undo(register_optimizer_step_post_hook(self._after_step).remove)
        self.journal.on_undo(register_module_parameter_registration_hook(self._new_parameter).remove)

    def catch_up(self, held: Iterable[owners.Held] = ()) -> None:
        with self.lock:
            for device, address, size, reserved, origin in self.source.events():
                for recording in self.recordings:
                    ledger = recording.ledger(device)
                    if address is None:
                        ledger.refused = size
                    elif size > 0:
                        ledger.take(address, size, reserved, self.origins.known[origin])
                    else:
                        ledger.give_back(address)
            for device, *mark in held:
                for recording in self.recordings:
                    recording.ledger(device).mark(*mark)  # type: ignore[arg-type]

    def _ledgers(self) -> list[tuple[int, Ledger]]:
        return [each for recording in self.recordings for each in recording.ledgers.items()]

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            self.catch_up()
            for _, ledger in self._ledgers():
                ledger.before_step()

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            self.catch_up()
            if any(ledger.blocks for _, ledger in self._ledgers()):
                self.catch_up(held := list(owners.of_optimizer(optimizer)))
                for device, ledger in self._ledgers():
                    ledger.after_step(id(optimizer), (each.address for each in held if each.device == device))

    def _new_parameter(self, module: Any, name: str, parameter: Any) -> None:
        if not torch.compiler.is_compiling() and (held := list(owners.of_parameters([parameter]))):
            self.catch_up(held)


class Recording:
    """Of this process, from when it is made until `close`."""

    _feed: "_Feed | None" = None

    def __init__(self) -> None:
        self.ledgers: dict[int, Ledger] = {}
        self.feed = feed = Recording._feed or _Feed()
        self._shapes_only = is_shapes_only()
        self._unused: list[tuple[int, Block, list[str]]] = []
        if Recording._feed is None:
            Recording._feed = feed
            feed.start()
        with feed.lock:
            feed.catch_up()
            self._start_from(feed.source.segments())
            feed.recordings.append(self)
        npu = feed.source.npu
        devices = range(npu.device_count()) if not feed.emulated and npu.is_initialized() else ()
        self._peaks_before = {device: npu.max_memory_allocated(device) for device in devices}
        if self.ledgers:
            feed.catch_up(owners.everywhere())

    def ledger(self, device: int) -> Ledger:
        if device not in self.ledgers:
            self.ledgers[device] = Ledger()
        return self.ledgers[device]

    def note_unused(self, unused: dict[tuple[int, int], list[str]]) -> None:
        """By device and address, the variables that hold a block and that the recorded code has no use for."""
        for (device, address), names in unused.items():
            if block := self.ledger(device).blocks.get(address):
                self._unused.append((device, block, names))

    def finish(self, error: BaseException | None, rank: int | None = None) -> tuple[Usage, ...]:
        self.feed.catch_up()
        if any(ledger.blocks for ledger in self.ledgers.values()):
            self.feed.catch_up(owners.everywhere())
        if refusal := refusal_in(error):
            self.ledger(refusal[0]).refused = refusal[1]
        return self.usages(error is None or (isinstance(error, SystemExit) and not error.code), rank)

    def usages(self, finished: bool, rank: int | None) -> tuple[Usage, ...]:
        used = [
            device
            for device, ledger in self.ledgers.items()
            if ledger.peak or ledger.least_peak or ledger.refused is not None
        ]
        return tuple(self._usage(device, finished, rank) for device in sorted(used))

    def close(self) -> None:
        if self in self.feed.recordings:
            self.feed.recordings.remove(self)
        if not self.feed.recordings and Recording._feed is self.feed:
            Recording._feed = None
            self.feed.journal.undo()

    def _start_from(self, segments: list[dict[str, Any]]) -> None:
        for segment in segments:
            self.ledger(segment["device"]).reserved += segment["total_size"]
        for segment in segments:
            ledger = self.ledger(segment["device"])
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    ledger.take(block["address"], block["size"], ledger.reserved, EARLIER)
        for ledger in self.ledgers.values():
            ledger.start_plot()

    def _usage(self, device: int, finished: bool, rank: int | None) -> Usage:
        ledger, source = self.ledgers[device], self.feed.source
        chip, capacity = source.describe(device)
        # The chip's history lacks what a block has beyond its request. Its statistics have it, if they rose.
        counted = 0 if self.feed.emulated else source.npu.max_memory_allocated(device)
        peak = max(ledger.peak, ledger.least_peak, counted if counted > self._peaks_before.get(device, 0) else 0)
        at_peak = set(map(id, ledger.at_peak())) if self._unused else set()
        left_over = [(each.size, names) for at, each, names in self._unused if at == device and id(each) in at_peak]
        return Usage(
            device=f"npu:{device}",
            rank=rank,
            chip=chip,
            emulated=self.feed.emulated,
            shapes_only=self._shapes_only or is_shapes_only(),
            capacity=capacity,
            peak=peak,
            reserved=ledger.reserved,
            finished=finished and not source.lost_events,
            refused=ledger.refused,
            alive=ledger.alive(peak),
            timeline=tuple(ledger.timeline),
            model_bytes=ledger.model_bytes(),
            uses=tuple(sorted(ledger.uses)),
            fusable=ledger.fusable(peak),
            next_peak=ledger.next_peak,
            left_over=tuple(dict.fromkeys(name for _, names in left_over for name in names)),
            left_over_bytes=sum(size for size, _ in left_over),
        )


class WholeProcess:
    """For `jobs.reporting`."""

    def __init__(self) -> None:
        self._recording: Recording | None = Recording()
        self._highest: Callable[[int], int] | None = None
        if orders() and isinstance(source := self._recording.feed.source, EmulatorSource):  # it only asks what fits
            self._highest = source.spare()

    def result(self, ended: bool, error: BaseException | None, rank: int | None) -> MemoryResult | None:
        if self._recording is None:
            return None
        for device in range(MAX_DEVICES) if self._highest else ():
            if self._highest and (peak := self._highest(device)):
                self._recording.ledger(device).least_peak = peak
        usages = self._recording.finish(error, rank) if ended else self._recording.usages(False, rank)
        if rank and TWO_RANKS_VARIABLE in os.environ:  # the last stands for those between
            local = int(os.environ["LOCAL_WORLD_SIZE"])
            between = (
                replace(
                    each,
                    rank=other,
                    device=f"npu:{other % local}" if each.device == f"npu:{rank % local}" else each.device,
                )
                for other in range(1, min(rank, MAX_DEVICES))
                for each in usages
            )
            usages = (*between, *usages)
        return MemoryResult(usages) if usages else None

    def after_fork(self) -> None:
        """A child can use the device only if its parent had not."""
        if self._recording is not None:
            self._recording.feed.catch_up()
            if self._recording.ledgers or (self._highest and any(map(self._highest, range(MAX_DEVICES)))):
                self._recording.close()
                self._recording = None
