"""Keeps the end of a process's output, as a terminal would show it. It comes through a pipe, and none goes to disk."""

import codecs
import contextlib
import os
import re
import select
import time
from collections.abc import Callable, Sequence

from npu_notebook.redaction import redact

MAX_CHARACTERS = 100_000
_MAX_BYTES = 4 * MAX_CHARACTERS  # no character takes more
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Tail:
    def __init__(self, pipe: int, redacted: Callable[[str], str] = redact) -> None:
        """The caller keeps the pipe open for writing too, so that it never seems to have ended."""
        os.set_blocking(pipe, False)
        self._pipe, self._redacted = pipe, redacted
        self._new = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lines = ""
        self._unfinished = ""
        self._cut = False

    def fileno(self) -> int:
        return self._pipe

    @property
    def text(self) -> str:
        """The end of the output, with a mark where its start has been dropped."""
        mark = "[earlier output dropped]\n" if self._cut else ""
        return mark + self._lines + self._redacted(_shown(self._unfinished))

    def take(self) -> None:
        """Empty the pipe. A process may print faster than anybody can read."""
        with contextlib.suppress(BlockingIOError):
            self._new += os.read(self._pipe, 1 << 20)
        if len(self._new) > _MAX_BYTES:
            del self._new[:-_MAX_BYTES]
            self._cut = True

    def read(self, last: bool = False) -> list[str]:
        """The lines completed since the previous call. The `last` call completes the final one."""
        self.take()
        *lines, unfinished = (self._unfinished + self._decoder.decode(self._new)).split("\n")
        self._new.clear()
        if last and unfinished:
            lines, unfinished = [*lines, unfinished], ""
        text = self._redacted("".join(_shown(line) + "\n" for line in lines))
        self._lines += text
        self._cut = self._cut or max(len(self._lines), len(unfinished)) > MAX_CHARACTERS
        self._lines = self._lines[-MAX_CHARACTERS:]
        self._unfinished = unfinished[unfinished.rstrip("\r").rfind("\r") + 1 :][-MAX_CHARACTERS:]
        return text.split("\n")[:-1]


def listen(tails: Sequence[Tail], seconds: float) -> None:
    """In place of a sleep, which would keep the writers waiting."""
    end, waiting = time.monotonic() + seconds, select.poll()
    for tail in tails:
        waiting.register(tail, select.POLLIN)
    while (left := end - time.monotonic()) > 0 and waiting.poll(1000 * left):
        for tail in tails:
            tail.take()


def _shown(line: str) -> str:
    """A progress bar redraws its line after a carriage return."""
    return _ESCAPES.sub("", line.rstrip("\r").rpartition("\r")[2])
