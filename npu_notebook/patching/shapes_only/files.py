"""A kernel has no throwaway view of the files. So with shapes only, Python code changes no file that it did not make.

An audit hook holds that rule for all of Python's own ways to write. The guards then let the program go on, and apply
the rule to the libraries that write from C.
"""

import builtins
import contextlib
import errno
import functools
import os
import re
import shutil
import stat
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npu_notebook.catalog import trials
from npu_notebook.catalog.shapes_only import WRITERS_IN_C
from npu_notebook.journal import Journal
from npu_notebook.patching.shapes_only.wrapping import Function, guard, guard_when_imported, log, name_of

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_EVENTS: dict[str, list[tuple[int, int | None]]] = {
    "open": [(0, None)],
    "os.truncate": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.mkdir": [(0, 2)],
    "os.symlink": [(1, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "shutil.rmtree": [(0, None)],
}
"""For each path among an event's arguments: its position, and that of its folder's descriptor."""
_OF_THE_LINK_ITSELF = ("os.symlink", "os.remove", "os.rename")
_TOOLS = ("npu_notebook.", "IPython.core.magics.", "IPython.core.history", "IPython.external.", "pickleshare")
"""They write what the user asked for, such as a report or `%%writefile`."""


class FileKept(PermissionError):
    def __init__(self, path: str) -> None:
        reason = "With shapes only, no existing file is changed. Open it for reading, or use a new name"
        super().__init__(errno.EACCES, reason, path)


class _Rule:
    current: "_Rule | None" = None

    def __init__(self) -> None:
        self.open_to_all = {*trials.SYSTEM_FOLDERS, *trials.caches(os.getcwd())}
        self.seemingly_removed: set[str] = set()

    def check(self, path: str) -> None:
        """Before a change to a real path. A new one becomes the program's own, with all that is later put in it."""
        if any(
            str(each) in self.open_to_all or each.name == "__pycache__" for each in (Path(path), *Path(path).parents)
        ):
            return
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            self.open_to_all.add(path)
            return
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            raise FileKept(path)


def protect(journal: Journal) -> None:
    _listen()
    journal.set(_Rule, "current", _Rule())
    guard(journal, builtins, "open", _open)
    guard(journal, os, "open", _open_descriptor)
    guard(journal, os, "mkdir", _make_folder)
    guard(journal, shutil, "rmtree", _skip_if_kept)
    for name in ("remove", "unlink", "rmdir", "rename", "replace", "truncate", "chmod", "chown", "utime"):
        guard(journal, os, name, _skip_if_kept)
    for module, writers in WRITERS_IN_C.items():
        for path, where in writers.items():
            guard_when_imported(journal, module, path, functools.partial(_write_from_c, f"{module}.{path}", *where))
    guard_when_imported(journal, "sqlite3", "connect", _connect)
    guard_when_imported(journal, "h5py", "File.__init__", _open_hdf5)


def is_kept(target: Any) -> bool:
    """For a path that C code is about to write to. Anything else, such as an open file, has been judged already."""
    if _Rule.current and isinstance(target, str | bytes | os.PathLike):
        try:
            _Rule.current.check(os.path.realpath(name_of(target)))
        except FileKept:
            return True
    return False


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)  # which cannot be taken out again


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not (rule := _Rule.current):
        return
    if event == "open" and not arguments[2] & (_WRITING | os.O_CREAT):
        return
    makes_only = event in ("os.mkdir", "os.symlink") or (event == "open" and _only_makes(*arguments))
    for path in _paths(event, arguments):
        try:
            rule.check(path)
        except FileKept:
            if not makes_only and not _is_a_tools():
                raise


def _only_makes(path: Any, mode: str | None, flags: int) -> bool:
    """Whether an existing file stays as it is. A lock is an empty file, which `os.open` opens."""
    if flags & os.O_EXCL or flags & os.O_TMPFILE == os.O_TMPFILE or not flags & _WRITING:
        return True
    return os.path.isdir(path) or (mode is None and os.path.isfile(path) and not os.path.getsize(path))


def _paths(event: str, arguments: tuple[Any, ...]) -> Iterator[str]:
    for position, folder in _EVENTS[event]:
        if isinstance(arguments[position], str | bytes | os.PathLike):
            path = name_of(arguments[position])
            if folder is not None and arguments[folder] >= 0:
                path = os.path.join(f"/proc/self/fd/{arguments[folder]}", path)
            head, name = os.path.split(path.rstrip("/"))
            yield os.path.join(os.path.realpath(head), name) if event in _OF_THE_LINK_ITSELF else os.path.realpath(path)


def _is_a_tools() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in sys.stdlib_module_names and not module.startswith("npu_notebook.patching"):
            return module.startswith(_TOOLS)
    return False


def _open(original: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    try:
        return original(file, mode, *args, **kwargs)
    except FileKept:
        log("open", "file kept", name_of(file))
        if "+" in mode and "w" not in mode:  # the program means to read it too
            raise
    return original(_nameless_file(), mode, *args, **{**kwargs, "opener": None})


def _open_descriptor(original: Function, path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
    try:
        return original(path, flags, *args, **kwargs)
    except FileKept:
        log("os.open", "file kept", name_of(path))
        if flags & os.O_RDWR and not flags & os.O_TRUNC:
            raise
    return _nameless_file()


def _nameless_file() -> int:
    """Unlike /dev/null, it can be synced, searched and read back."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _skip_if_kept(original: Function, *args: Any, **kwargs: Any) -> None:
    try:
        original(*args, **kwargs)
    except FileKept as kept:
        log(f"{'shutil' if original.__name__ == 'rmtree' else 'os'}.{original.__name__}", "file kept", kept.filename)
        assert _Rule.current is not None
        if original.__name__ in ("rmtree", "rmdir", "rename", "replace"):
            _Rule.current.seemingly_removed.add(kept.filename)
        if original.__name__ in ("rename", "replace") and args and not is_kept(args[0]):
            with contextlib.suppress(OSError):
                os.remove(args[0])  # the program's own draft


def _make_folder(original: Function, path: Any, *args: Any, **kwargs: Any) -> None:
    try:
        original(path, *args, **kwargs)
    except FileExistsError:
        real = Path(os.path.realpath(name_of(path)))
        if not (_Rule.current and any(map(real.is_relative_to, _Rule.current.seemingly_removed))):
            raise


def _write_from_c(api: str, position: int, keyword: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    target = args[position] if len(args) > position else kwargs.get(keyword)
    return log(api, "file kept", name_of(target)) if is_kept(target) else original(*args, **kwargs)


def _connect(original: Function, database: Any, *args: Any, **kwargs: Any) -> Any:
    kept = is_kept(re.sub(r"^file:(?://(?=/))?|\?.*", "", name_of(database))) and not _is_a_tools()
    connection = original(database, *args, **kwargs)
    if kept:
        connection.execute("pragma query_only = on")
    return connection


def _open_hdf5(original: Function, file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
    if mode != "r" and is_kept(name):
        raise FileKept(name_of(name))
    original(file, name, mode, *args, **kwargs)
