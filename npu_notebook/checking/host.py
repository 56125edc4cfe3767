"""What this machine has to share among the runs."""

import contextlib
import os
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    return min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or 1 << 16)


def is_short_of_memory() -> bool:
    """Whether less than a fifth is left, of the machine's memory or of the container's."""
    memory = psutil.virtual_memory()
    with contextlib.suppress(OSError, ValueError, KeyError):  # there is no limit
        limit = int((_CGROUP / "memory.max").read_text())
        used = dict(map(str.split, (_CGROUP / "memory.stat").read_text().splitlines()))
        if int(used["anon"]) + int(used["shmem"]) > 0.8 * limit:
            return True
    return memory.available < 0.2 * min(memory.total, 32 << 30)
