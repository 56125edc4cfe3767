"""Keeps what was made of each user module, outside `__pycache__`."""

import contextlib
import functools
import hashlib
import marshal
import sys
import time
from importlib.util import source_hash
from pathlib import Path
from typing import NamedTuple

from npu_notebook.cache import cache_folder
from npu_notebook.catalog import device_checks, packages
from npu_notebook.files import write_atomically
from npu_notebook.patching.device_checks import instrumenting

_KEPT_SECONDS = 30 * 24 * 3600


class Entry(NamedTuple):
    imports: list[str]
    imported: dict[str, int]
    """What those imports had taught, as far as this file uses it. The entry holds only while that is the same."""
    taught: dict[str, int]
    code: bytes | memoryview
    """Marshalled. Empty where nothing was rewritten, so that Python's own cache serves."""


def read(path: str, source: bytes) -> Entry | None:
    if file := _entry_for(path):
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):  # missing or damaged
            data = file.read_bytes()
            stamp, imports, imported, taught, size = marshal.loads(data)
            if stamp == _stamp(path, source) and data.endswith(stamp):
                return Entry(imports, imported, taught, memoryview(data)[-size - len(stamp) : -len(stamp)])
    return None


def write(path: str, source: bytes, entry: Entry) -> None:
    if file := _entry_for(path):
        with contextlib.suppress(OSError):  # a full disk only makes the next import slow
            stamp = _stamp(path, source)  # also at the end, where it shows that the file is whole
            head = marshal.dumps((stamp, entry.imports, entry.imported, entry.taught, len(entry.code)))
            write_atomically(file, head + entry.code + stamp)


def _stamp(path: str, source: bytes) -> bytes:
    probes = instrumenting.current
    return _rewriter_version() + source_hash(source) + (probes.stamp(path) if probes else b"")


def _entry_for(path: str) -> Path | None:
    """One for each file and Python, so that editing a file leaves nothing behind."""
    key = repr((path, sys.implementation.cache_tag, sys.flags.optimize, getattr(instrumenting.current, "name", "")))
    return (folder := _folder()) and folder / hashlib.sha256(key.encode()).hexdigest()[:32]


@functools.cache
def _folder() -> Path | None:
    """Without its old entries, whose files may be gone. None where nothing can be written."""
    try:
        folder = cache_folder() / "modules"
        folder.mkdir(exist_ok=True)
        for entry in folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another process is tidying too
                if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    entry.unlink()
    except OSError:
        return None
    return folder


@functools.cache
def _rewriter_version() -> bytes:
    """Changes whenever the same source could be rewritten differently."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(device_checks.__file__), Path(packages.__file__)]
    return source_hash(b"".join(file.read_bytes() for file in files) + sys.version.encode())
