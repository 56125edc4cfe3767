"""Carries calls from a child process to its ancestors, through files in a folder that each ancestor owns.

A process has two files in a mailbox. `NAME.rows` gets a line of JSON for each new row. `NAME.counts` is mapped
into memory and holds each row's count. Both are up to date before the call runs, so nothing is lost however
the process ends, and no thread or signal handler is needed.
"""

import contextlib
import json
import mmap
import os
import threading
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from types import FrameType
from typing import Any

from npu_notebook.calllog.log import Call, CallLog, Step
from npu_notebook.handover import as_record

_BLOCK_BYTES = 1 << 16
_BLOCK_COUNTS = _BLOCK_BYTES // 8


class Sender:
    """A watcher of the call log that posts every call to some mailboxes. It makes no file until it has news."""

    def __init__(self, mailboxes: Sequence[str], rank: Callable[[], int | None]) -> None:
        name = f"{time.time_ns()}-{os.getpid()}"
        self._stems = [Path(mailbox, name) for mailbox in mailboxes]
        self._rank = rank
        self._blocks: dict[Path, memoryview] = {}
        self._counters: dict[Call, tuple[int, list[memoryview]]] = {}
        self._lock = threading.RLock()

    def __call__(self, call: Call, frame: FrameType) -> None:
        with self._lock:
            slot, blocks = self._counters.get(call) or self._post_row(call)
            for block in blocks:
                block[slot] += 1

    def post(self, **news: Any) -> None:
        line = as_record({**news, "rank": self._rank()}) + "\n"
        for stem in list(self._stems):
            with self._giving_up_on(stem), stem.with_suffix(".rows").open("a", encoding="ascii") as file:
                file.write(line)

    def _post_row(self, call: Call) -> tuple[int, list[memoryview]]:
        slot = len(self._counters) % _BLOCK_COUNTS
        if slot == 0:
            for stem in list(self._stems):
                with self._giving_up_on(stem):
                    self._blocks[stem] = _add_block(stem.with_suffix(".counts"))
        self.post(call=asdict(call))
        counter = self._counters[call] = slot, [self._blocks[stem] for stem in self._stems]
        return counter

    @contextlib.contextmanager
    def _giving_up_on(self, stem: Path) -> Iterator[None]:
        """The ancestor has switched off or gone, or the disk is full. Neither may stop the user's program."""
        try:
            yield
        except OSError:
            self._stems.remove(stem)


def _add_block(path: Path) -> memoryview:
    with path.open("a+b") as file:
        start = file.tell()
        file.write(bytes(_BLOCK_BYTES))  # written out, because a hole on a full disk would be a bus error later
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), _BLOCK_BYTES, offset=start)).cast("q")


@dataclass
class _Correspondent:
    """How much of one process's files has been read."""

    offset: int = 0
    rank: int | None = None
    calls: list[Call] = field(default_factory=list)
    """Each with the count that has been merged."""


class Receiver:
    """A feed of the call log that merges whatever is new in a mailbox."""

    def __init__(self, mailbox: str, log: CallLog) -> None:
        self.started: dict[str, Any] = {}
        """What the first child to start the transfer said of its backend."""
        self._mailbox = Path(mailbox)
        self._log = log
        self._correspondents: dict[Path, _Correspondent] = {}
        self._lock = threading.Lock()

    def __call__(self) -> None:
        with self._lock:
            for rows in sorted(self._mailbox.glob("*.rows")):
                ended = _has_ended(int(rows.stem.rpartition("-")[2]))  # asked first: it may write more until then
                with contextlib.suppress(FileNotFoundError):
                    self._read(rows, self._correspondents.setdefault(rows, _Correspondent()))
                if ended:
                    del self._correspondents[rows]
                    rows.unlink(missing_ok=True)
                    rows.with_suffix(".counts").unlink(missing_ok=True)

    def _read(self, rows: Path, sender: _Correspondent) -> None:
        with rows.open("rb") as file:
            file.seek(sender.offset)
            lines = [line for line in file if line.endswith(b"\n")]
        sender.offset += sum(map(len, lines))
        for line in lines:
            try:
                news = json.loads(line)
            except ValueError:  # cut short by a full disk, after which its writer says no more
                break
            if news["rank"] is not None:
                sender.rank = news["rank"]
            self.started = self.started or news.get("started", {})
            if "call" in news:
                sender.calls.append(_call_from(news["call"]))
        counts = rows.with_suffix(".counts").read_bytes() if sender.calls else b""
        for call, count in zip(sender.calls, array("q", counts[: 8 * len(sender.calls)]), strict=False):
            if count > call.count:
                self._log.add(replace(call, count=count - call.count, rank=sender.rank))
                call.count = count


def _call_from(fields: dict[str, Any]) -> Call:
    context, stack = tuple(map(tuple, fields["context"])), tuple(Step(*step) for step in fields["stack"])
    return Call(**{**fields, "count": 0, "context": context, "stack": stack})


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
