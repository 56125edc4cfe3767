"""Stops each system call that would change a file, in any process of the program, until the keeper has answered.

The overlay and Landlock keep the files safe. This makes them usable: it names a write that is refused, whoever made
it, and it lets a view prepare a file just before it is written. It uses seccomp's notifications, from Linux 5.5.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import struct
import traceback
from collections.abc import Callable
from typing import Literal, NamedTuple

from npu_notebook.launch.protection import linux

Kind = Literal["edit", "overwrite", "create", "remove", "rename", "move", "details"]
"""`edit` keeps what a file holds. `move` is a rename that replaces nothing.
`details` changes only its mode, owner, times or attributes."""


class Write(NamedTuple):
    kind: Kind
    paths: list[str]
    """Absolute, with their links unresolved. A rename has two."""
    follows: bool
    """Whether a link at the end of the path is followed."""


Answer = int | None
"""An error number, 0 for a call that is already done, or None to let the call run."""


class _Call(NamedTuple):
    numbers: tuple[int | None, int | None]
    """On x86-64 and on aarch64."""
    kind: Kind
    arguments: str
    """A letter each: a `d`escriptor, a `p`ath, the flags of `o`pen, those of `a`t or of `r`ename, or `-`."""
    follows: bool = False


_CALLS = {
    "open": _Call((2, None), "edit", "po", True),
    "openat": _Call((257, 56), "edit", "dpo", True),
    "creat": _Call((85, None), "overwrite", "p", True),
    "truncate": _Call((76, 45), "edit", "p", True),
    "mkdir": _Call((83, None), "create", "p"),
    "mkdirat": _Call((258, 34), "create", "dp"),
    "mknod": _Call((133, None), "create", "p"),
    "mknodat": _Call((259, 33), "create", "dp"),
    "link": _Call((86, None), "create", "-p"),
    "linkat": _Call((265, 37), "create", "--dp"),
    "symlink": _Call((88, None), "create", "-p"),
    "symlinkat": _Call((266, 36), "create", "-dp"),
    "rmdir": _Call((84, None), "remove", "p"),
    "unlink": _Call((87, None), "remove", "p"),
    "unlinkat": _Call((263, 35), "remove", "dp"),
    "rename": _Call((82, None), "rename", "pp"),
    "renameat": _Call((264, 38), "rename", "dpdp"),
    "renameat2": _Call((316, 276), "rename", "dpdpr"),
    "chmod": _Call((90, None), "details", "p", True),
    "fchmod": _Call((91, 52), "details", "d"),
    "fchmodat": _Call((268, 53), "details", "dp", True),
    "fchmodat2": _Call((452, 452), "details", "dp-a", True),
    "chown": _Call((92, None), "details", "p", True),
    "fchown": _Call((93, 55), "details", "d"),
    "lchown": _Call((94, None), "details", "p"),
    "fchownat": _Call((260, 54), "details", "dp--a", True),
    "utime": _Call((132, None), "details", "p", True),
    "utimes": _Call((235, None), "details", "p", True),
    "utimensat": _Call((280, 88), "details", "dp-a", True),
    "setxattr": _Call((188, 5), "details", "p", True),
    "fsetxattr": _Call((190, 7), "details", "d"),
    "removexattr": _Call((197, 14), "details", "p", True),
}
_PROCESSORS = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
"""The position in `numbers`, seccomp's name for the processor, and the number of the call `seccomp`."""

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_KEEP_SPECULATION, _NEW_LISTENER, _NO_INTERRUPT = 4, 8, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_WORKING_FOLDER, _AT_NO_FOLLOW, _NO_REPLACE = -100, 0x100, 1
_MAX_PATH = 4096


def _numbered() -> dict[int, _Call]:
    position = _PROCESSORS[os.uname().machine][0]
    return {number: call for call in _CALLS.values() if (number := call.numbers[position]) is not None}


def report_own_writes() -> int:
    """For good, with those of all later children. Returns what `serve` listens to. Raises OSError."""
    system = os.uname()
    version = tuple(int(part) for part in system.release.replace("-", ".").split(".")[:2])
    if system.machine not in _PROCESSORS or version < (5, 5):
        raise OSError(errno.ENOSYS, f"Linux {system.release} on {system.machine} cannot report writes")
    _, processor, seccomp = _PROCESSORS[system.machine]
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, processor), allow, (_LOAD, 0, 0, 0)]
    for number, call in _numbered().items():
        then = [notify]
        if "o" in call.arguments:
            flags = (_LOAD, 0, 0, 16 + 8 * call.arguments.index("o"))
            then = [flags, (_IF_ANY_BIT, 0, 1, _CHANGING | os.O_CREAT), notify, allow]
        steps += [(_IF_EQUAL, 0, len(then), number), *then]
    steps.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    options = _KEEP_SPECULATION | _NEW_LISTENER
    if version >= (5, 19):
        options |= _NO_INTERRUPT
    linux.set_for_process(linux.NO_NEW_PRIVILEGES)
    return linux.call("syscall", seccomp, 1, options, program)


def serve(listener: int, answer_to: Callable[[Write], Answer], as_program_sees: Callable[[str], str]) -> None:
    """Answer until the program's last process has gone."""
    calls, waiting = _numbered(), select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller was interrupted, or has died
            request = bytearray(80)
            fcntl.ioctl(listener, _RECEIVE, request)
            ticket, thread, _, number, _, _, *values = struct.unpack("QIIiIQ6Q", request)
            answer = None
            try:
                if write := _read(calls[number], thread, values, as_program_sees):
                    answer = answer_to(write)
            except Exception:  # with no answer, the program would hang. The files are safe without one
                traceback.print_exc()
            reply = (0, _CONTINUE) if answer is None else (-answer, 0)
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", ticket, 0, *reply))


def _read(call: _Call, thread: int, values: list[int], as_program_sees: Callable[[str], str]) -> Write | None:
    """None where there is nothing to prepare, or where the call has a wrong argument."""
    kind, follows, paths = call.kind, call.follows, []
    named = dict(zip(call.arguments, values, strict=False))
    descriptor = _WORKING_FOLDER
    try:
        for letter, value in zip(call.arguments, values, strict=False):
            if letter == "d":
                descriptor = ctypes.c_int(value).value
            if letter == "p" or call.arguments == "d":
                name = _text_at(thread, value) if letter == "p" and value else ""
                link = "cwd" if descriptor == _WORKING_FOLDER else f"fd/{descriptor}"
                start = "/" if name.startswith("/") else as_program_sees(os.readlink(f"/proc/{thread}/{link}"))
                paths.append(os.path.join(start, name))
    except (OSError, OverflowError):
        return None
    if "o" in named:
        follows = not named["o"] & os.O_NOFOLLOW
        if named["o"] & os.O_TMPFILE == os.O_TMPFILE:
            kind, paths = "create", [os.path.join(paths[0], "(a file with no name)")]
        elif named["o"] & os.O_EXCL or not named["o"] & _CHANGING:
            kind, follows = "create", False
        elif named["o"] & os.O_TRUNC:
            kind = "overwrite"
    if named.get("a", 0) & _AT_NO_FOLLOW:
        follows = False
    if options := named.get("r", 0) & 0xFF:
        kind = "move" if options == _NO_REPLACE else "remove"  # an exchange is only prepared, as a removal is
    return Write(kind, paths, follows) if all(path.startswith("/") for path in paths) else None


def _text_at(thread: int, address: int) -> str:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, _MAX_PATH, address).partition(b"\0")[0])
    finally:
        os.close(memory)


def swap(first: str, second: str) -> None:
    """Exchange two entries in one step."""
    number = next(number for number, call in _numbered().items() if call is _CALLS["renameat2"])
    linux.call("syscall", number, _WORKING_FOLDER, first, _WORKING_FOLDER, second, 2)
