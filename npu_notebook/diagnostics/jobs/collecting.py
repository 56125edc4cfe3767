"""The folders into which child processes write their records. This module imports no torch."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from npu_notebook.files import write_atomically
from npu_notebook.handover import as_record
from npu_notebook.journal import Journal

VARIABLE = "NPU_NOTEBOOK_RECORDS"
"""The folders of the ancestors that are collecting. Each has a subfolder for each kind of record that it wants."""
STEPS_VARIABLE = "NPU_NOTEBOOK_STEPS"
"""After this many steps of one optimizer on the NPU, a process stops."""
_VERSION = 1


class Collector:
    def __init__(self, folder: Path, *kinds: str) -> None:
        self.folder = folder
        for kind in kinds:
            (folder / kind).mkdir(parents=True)

    def variable(self, environment: Mapping[str, str]) -> str:
        """The value of `VARIABLE` that adds this collector to those of the environment."""
        return os.pathsep.join(filter(None, (environment.get(VARIABLE), str(self.folder))))

    def read(self, kind: str) -> list[dict[str, Any]]:
        """The latest record of each process, the oldest process first."""
        records = [json.loads(path.read_bytes()) for path in sorted((self.folder / kind).glob("*.json"))]
        return [record for record in records if record["version"] == _VERSION]


@contextlib.contextmanager
def collecting(*kinds: str) -> Iterator[Collector]:
    """Each process that is started in the block, with a backend armed, records its whole life."""
    journal = Journal()
    with tempfile.TemporaryDirectory(prefix="npu_notebook-records-", ignore_cleanup_errors=True) as folder:
        collector = Collector(Path(folder), *kinds)
        try:
            journal.set_item(os.environ, VARIABLE, collector.variable(os.environ))
            yield collector
        finally:
            journal.undo()


def folders(kind: str) -> list[Path]:
    """In a child: where this kind of record is wanted."""
    wanted = [Path(folder, kind) for folder in os.environ.get(VARIABLE, "").split(os.pathsep) if folder]
    return [folder for folder in wanted if folder.is_dir()]


def new_name() -> str:
    return f"{time.time_ns()}-{os.getpid()}"


def post(places: list[Path], name: str, record: Mapping[str, Any]) -> None:
    """Replaces the record of that name."""
    data = as_record({"version": _VERSION, **record}).encode()
    for folder in places:
        with contextlib.suppress(OSError):  # that ancestor has stopped collecting
            write_atomically(folder / f"{name}.json", data)
