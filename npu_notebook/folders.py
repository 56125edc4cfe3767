"""Temporary folders that the next start removes if their process was killed."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from npu_notebook.handover import is_thrown_away

SHORT_FOLDER = "/tmp"
"""For what needs a short name, whatever TMPDIR is."""
_PREFIX = "npu_notebook-"
_MARK = ".locked-while-in-use"


class HeldFolder:
    """Its process holds a lock on it, which the system releases however the process ends.

    A process number would not do: containers that share a temporary folder each count their own.
    """

    def __init__(self, purpose: str, inside: str | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{purpose}-", dir=inside))
        self._lock: int | None = None
        with contextlib.suppress(OSError):  # on a file system without locks, it stays unmarked and is never cleared
            self._lock = _lock(self.path)
            (self.path / _MARK).touch()

    def close(self) -> None:
        _remove(self.path)
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


def clear_abandoned() -> None:
    """Remove this user's folders whose process has gone."""
    if is_thrown_away():  # through an overlay, every folder seems unlocked
        return
    with contextlib.suppress(OSError):  # there may be no temporary folder
        places = {tempfile.gettempdir(), SHORT_FOLDER}
        for folder in [folder for place in places for folder in Path(place).glob(f"{_PREFIX}*")]:
            with contextlib.suppress(OSError):  # it is in use, or another start has just cleared it
                if folder.lstat().st_uid == os.getuid() and (folder / _MARK).exists():
                    os.close(_lock(folder))
                    _remove(folder)


def _remove(folder: Path) -> None:
    """Also where a program, or an overlay, has made a folder that its owner may not change."""
    shutil.rmtree(folder, ignore_errors=True)
    for inside, folders, _ in os.walk(folder):
        for path in (os.path.join(inside, name) for name in folders):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _lock(folder: Path) -> int:
    import fcntl  # which Windows lacks

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
