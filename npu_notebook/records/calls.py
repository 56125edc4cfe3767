"""The call log's way through the channel: a record for each new row, and a counter for its repeats."""

import contextlib
import threading
import warnings
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType

from npu_notebook.calllog.log import Call, CallLog
from npu_notebook.records.channel import COUNTERS_IN_A_BLOCK, LOST, Inbox, outbox, records_in


class Sender:
    """A watcher of the call log. It makes no file until there is a call."""

    def __init__(self, rank: Callable[[], int | None]) -> None:
        self._rank = rank
        self._blocks: list[memoryview] = []
        self._counters: dict[Call, tuple[int, list[memoryview]]] = {}
        self._lock = threading.RLock()

    def __call__(self, call: Call, frame: FrameType) -> None:
        with self._lock:
            slot, blocks = self._counters.get(call) or self._send_row(call)
            for block in blocks:
                block[slot] += 1

    def _send_row(self, call: Call) -> tuple[int, list[memoryview]]:
        slot = len(self._counters) % COUNTERS_IN_A_BLOCK
        if slot == 0:
            self._blocks = outbox().more_counters(Call)
        outbox().send(replace(call, count=0, rank=self._rank()))
        self._counters[call] = slot, self._blocks
        return slot, self._blocks


@dataclass
class _Child:
    """How much of one process's files has been read."""

    offset: int = 0
    rank: int | None = None
    calls: list[Call] = field(default_factory=list)
    """Each with the count that has been merged."""


class Receiver:
    """A feed of the call log that merges whatever is new in an inbox."""

    def __init__(self, inbox: Inbox, log: CallLog) -> None:
        self._inbox, self._log, self._was_whole = inbox, log, True
        self._children: dict[Path, _Child] = {}
        self._lock = threading.Lock()

    def __call__(self) -> None:
        with self._lock:
            if self._was_whole and not self._inbox.is_whole and self._inbox.path.exists():
                self._was_whole = False
                warnings.warn(f"The call log is not complete. {LOST}", stacklevel=2)
            for file in self._inbox.files(Call):
                import psutil

                ended = not psutil.pid_exists(int(file.stem.rpartition("-")[2]))  # first: it may write until then
                with contextlib.suppress(FileNotFoundError):
                    self._read(file, self._children.setdefault(file, _Child()))
                if ended:
                    del self._children[file]
                    file.unlink(missing_ok=True)
                    file.with_suffix(".counts").unlink(missing_ok=True)

    def _read(self, file: Path, child: _Child) -> None:
        new, child.offset = records_in(file, Call, child.offset)
        child.calls += new
        child.rank = next((call.rank for call in reversed(new) if call.rank is not None), child.rank)
        counts = array("q", file.with_suffix(".counts").read_bytes()[: 8 * len(child.calls)])
        for call, count in zip(child.calls, counts, strict=False):
            if count > call.count:
                self._log.add(replace(call, count=count - call.count, rank=child.rank))
                call.count = count
