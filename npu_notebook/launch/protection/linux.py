"""The system calls that Python's `os` lacks. Each raises OSError."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from typing import Any

NEW_MOUNTS, NEW_USER = 0x20000, 0x10000000
READ_ONLY, REMOUNT, BIND, RECURSIVE, UNBINDABLE, SLAVE = 1, 0x20, 0x1000, 0x4000, 1 << 17, 1 << 19
SIGNAL_AT_PARENTS_DEATH, ADOPT_ORPHANS, NO_NEW_PRIVILEGES = 1, 36, 38

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every processor
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 0x2, 0x1FF0, 0x2000, 0x4000

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: Any) -> int:
    """A function of the C library."""

    def as_c(value: Any) -> Any:
        if isinstance(value, int):
            return ctypes.c_long(value)
        return os.fsencode(value) if isinstance(value, str) else value

    result = getattr(_libc, function)(*map(as_c, arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def set_for_process(option: int, value: int = 1) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(source: str, target: str, flags: int = 0, kind: str | None = None, options: str | None = None) -> None:
    call("mount", source, target, kind, flags, options)


def landlock_version() -> int:
    return call("syscall", _CREATE_RULESET, None, 0, 1)


def allow_writes_only_in(paths: Iterable[str]) -> None:
    """Landlock: for good, in this process and in all that it starts."""
    version = landlock_version()
    rights = _WRITE_FILE | _REMOVE_AND_MAKE
    if version >= 2:
        rights |= _MOVE
    if version >= 3:
        rights |= _TRUNCATE
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for path in paths:
        place = os.open(path, os.O_PATH)
        allowed = rights if stat.S_ISDIR(os.fstat(place).st_mode) else rights & (_WRITE_FILE | _TRUNCATE)
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, place), 0)
        os.close(place)
    set_for_process(NO_NEW_PRIVILEGES)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
