"""Under `check`: each run draws the same random numbers, and has ports of its own."""

import contextlib
import functools
import os
import random
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.records.orders import Orders

_WORKER = "NPU_NOTEBOOK_WORKER"
_for_good = Journal()
_source = random.Random()
"""In place of the system's randomness, where a library seeds itself."""


class _Lineage:
    """Tells this process from the others of its run, in the same way in every run."""

    def __init__(self) -> None:
        self.name, self._forks, self._workers = os.environ.get(_WORKER, "") + os.environ.get("RANK", ""), 0, 0

    def number_workers(self, module: ModuleType) -> None:
        """A worker that is spawned is no fork."""
        start = module.BaseProcess.start

        @functools.wraps(start)
        def start_numbered(process: Any) -> None:
            self._workers += 1
            os.environ[_WORKER] = f"{self.name}:{self._workers}:"
            try:
                start(process)
            finally:
                os.environ.pop(_WORKER, None)

        module.BaseProcess.start = start_numbered

    def count_a_fork(self) -> None:
        self._forks += 1

    def become_the_child(self) -> None:
        self.name, self._forks = f"{self.name}/{self._forks}", 0
        self.seed()

    def seed(self) -> None:
        _source.seed(self.name)
        random.seed(_source.getrandbits(64))


def install() -> None:
    """A program's own seeds come later, and win."""
    (lineage := _Lineage()).seed()
    os.register_at_fork(before=lineage.count_a_fork, after_in_child=lineage.become_the_child)
    when_imported(_for_good, "multiprocessing.process", lineage.number_workers)
    when_imported(_for_good, "numpy.random.bit_generator", _seed_numpy)


def _seed_numpy(module: ModuleType) -> None:
    """Its global generator, and each `default_rng()`, are seeded from this function."""
    vars(module)["randbits"] = _source.getrandbits


def install_in_torch(orders: Orders) -> None:
    torch = sys.modules["torch"]
    torch.manual_seed(_source.getrandbits(31))
    if torch.distributed.is_available():
        _move_stores(torch.distributed.TCPStore, functools.partial(_own_port, orders.folder))


def _move_stores(store: Any, own_port: Callable[..., int]) -> None:
    """Ranks meet at a TCPStore, whichever launcher or method they use."""
    make = store.__init__

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        __tracebackhide__ = True
        named = dict(zip(("host_name", "port"), args, strict=False)) | options
        if isinstance(port := named.get("port"), int):
            is_fixed = port and named.get("master_listen_fd") is None
            moved = own_port(port) if is_fixed else port
            args, options = (
                ((args[0], moved, *args[2:]), options) if len(args) > 1 else (args, options | {"port": moved})
            )
        make(self, *args, **options)
        own_port(self.port, self.port)  # so that a rank which is told the real port keeps it

    store.__init__ = __init__


def _own_port(folder: Path, wanted: int, port: int = 0) -> int:
    """The first process that asks decides. Making a link is atomic."""
    import socket

    entry = folder / f"port-{wanted}"
    if not entry.is_symlink():
        if not port:
            with socket.create_server(("", 0)) as free:
                port = _own_port(folder, *[free.getsockname()[1]] * 2)
        with contextlib.suppress(FileExistsError):
            entry.symlink_to(str(port))
    return int(os.readlink(entry))
