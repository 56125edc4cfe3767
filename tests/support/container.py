"""Runs a command as a default Docker container would: `python container.py [--no-landlock] COMMAND...`."""

import ctypes
import errno
import os
import struct
import sys

PREFIX = [sys.executable, "-I", "-S", __file__]
_FORBIDDEN = {"x86_64": (272, 165, 308, 430), "aarch64": (97, 40, 268, 430)}  # unshare, mount, setns, fsopen
_LANDLOCK = (444, 445, 446)


def forbid_mounts(landlock=True):
    """For good, in this process and its children."""
    errors = dict.fromkeys(_FORBIDDEN[os.uname().machine], errno.EPERM)
    errors |= {} if landlock else dict.fromkeys(_LANDLOCK, errno.ENOSYS)
    steps = [(0x20, 0, 0, 0)]
    for number, error in errors.items():
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | error)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0
    assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


if __name__ == "__main__":
    command = [word for word in sys.argv[1:] if word != "--no-landlock"]
    forbid_mounts(landlock="--no-landlock" not in sys.argv)
    os.execvp(command[0], command)
