"""Carries records from a process to its ancestors, through files in a folder that each ancestor owns.

An inbox has a subfolder for each class of record that it wants, and there each process has one file of pickles. A
record is on disk when the call returns, so it survives any crash, and no thread or signal handler is needed.
"""

import contextlib
import functools
import mmap
import os
import pickle
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from npu_notebook.folders import HeldFolder
from npu_notebook.handover import INBOXES_VARIABLE
from npu_notebook.journal import Journal

Record = TypeVar("Record")
COUNTERS_IN_A_BLOCK = 8192
LOST = "A process could not write its records. Check that TMPDIR has free space."
_WHOLE = "nothing-is-missing"
"""A process that cannot write a record removes this file, which needs no space and no descriptor."""

_own: set[str] = set()


class Inbox:
    """Raises OSError where there is no temporary folder."""

    def __init__(self, *kinds: type) -> None:
        # Inside an ancestor's, it is removed with that one even if this process is killed.
        self._folder = HeldFolder("records", next(filter(os.path.isdir, reversed(inboxes())), None))
        self.path = self._folder.path.resolve()
        _own.add(str(self.path))
        for kind in kinds:
            (self.path / kind.__name__).mkdir()
        (self.path / _WHOLE).touch()

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """What to set, on top of `environment`, so that a child reports here too."""
        return {INBOXES_VARIABLE: os.pathsep.join([*inboxes(environment), str(self.path)])}

    def open_to_children(self, journal: Journal) -> None:
        def forget() -> None:
            os.environ[INBOXES_VARIABLE] = os.pathsep.join(each for each in inboxes() if each != str(self.path))
            if not os.environ[INBOXES_VARIABLE]:
                del os.environ[INBOXES_VARIABLE]

        journal.on_undo(forget)
        os.environ.update(self.variables(os.environ))

    @property
    def is_whole(self) -> bool:
        """Whether every record that a process tried to send is here."""
        return (self.path / _WHOLE).exists()

    def files(self, kind: type) -> list[Path]:
        """One for each process, the oldest first."""
        return sorted((self.path / kind.__name__).glob("*.records"))

    def read(self, kind: type[Record]) -> list[Record]:
        return [record for file in self.files(kind) for record in records_in(file, kind)[0]]

    def close(self) -> None:
        if str(self.path) in _own:  # a forked child inherits this object, but not the folder
            _own.remove(str(self.path))
            self._folder.close()


@contextlib.contextmanager
def collecting(*kinds: type) -> Iterator[Inbox]:
    """Each process that is started in the block, with a backend armed, sends these records."""
    journal = Journal()
    with contextlib.closing(Inbox(*kinds)) as inbox:
        try:
            inbox.open_to_children(journal)
            yield inbox
        finally:
            journal.undo()


def records_in(file: Path, kind: type[Record], offset: int = 0) -> tuple[list[Record], int]:
    """Those from `offset` on, and the offset after them. The last may be half written."""
    records = []
    with contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), file.open("rb") as stream:
        stream.seek(offset)
        while True:
            records.append(pickle.load(stream))
            offset = stream.tell()
    return records, offset


def inboxes(environment: Mapping[str, str] = os.environ) -> list[str]:
    return [folder for folder in environment.get(INBOXES_VARIABLE, "").split(os.pathsep) if folder]


class Outbox:
    """This process's files in its ancestors' inboxes. Nothing that goes wrong there may stop the user's program."""

    def __init__(self) -> None:
        self._inboxes = [Path(folder) for folder in inboxes() if folder not in _own]
        self._name = f"{time.time_ns()}-{os.getpid()}"
        self._files: dict[type, list[Path]] = {}

    def wants(self, kind: type) -> bool:
        return bool(self._files_for(kind))

    def send(self, record: object) -> None:
        for file in list(self._files_for(type(record))):
            with self._noting_a_loss(file, type(record)), file.open("ab", buffering=0) as stream:
                data = pickle.dumps(record)
                if stream.write(data) < len(data):
                    raise OSError("the disk is full")

    def replace(self, record: object) -> None:
        """In place of this process's earlier record of that class."""
        for file in list(self._files_for(type(record))):
            with self._noting_a_loss(file, type(record)):
                file.with_suffix(".draft").write_bytes(pickle.dumps(record))
                file.with_suffix(".draft").replace(file)

    def more_counters(self, kind: type) -> list[memoryview]:
        """A new block for each ancestor. It is mapped into memory, so counting costs no system call."""
        blocks = []
        for file in list(self._files_for(kind)):
            with self._noting_a_loss(file, kind), file.with_suffix(".counts").open("a+b") as stream:
                start, size = stream.tell(), 8 * COUNTERS_IN_A_BLOCK
                stream.write(bytes(size))  # written out, because a hole on a full disk would be a bus error later
                stream.flush()
                blocks.append(memoryview(mmap.mmap(stream.fileno(), size, offset=start)).cast("q"))
        return blocks

    def _files_for(self, kind: type) -> list[Path]:
        if kind not in self._files:
            folders = [inbox / kind.__name__ for inbox in self._inboxes]
            self._files[kind] = [folder / f"{self._name}.records" for folder in folders if folder.is_dir()]
        return self._files[kind]

    @contextlib.contextmanager
    def _noting_a_loss(self, file: Path, kind: type) -> Iterator[None]:
        try:
            yield
        except OSError:
            self._files[kind] = [each for each in self._files[kind] if each != file]
            for inbox in self._inboxes if file.parent.exists() else ():  # else that ancestor has stopped collecting
                with contextlib.suppress(OSError):
                    (inbox / _WHOLE).unlink()


@functools.cache
def outbox() -> Outbox:
    return Outbox()


def _after_fork() -> None:
    _own.clear()
    outbox.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
