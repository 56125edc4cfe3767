"""What `check` asks of every process of one run."""

import functools
import os
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npu_notebook.handover import ORDERS_VARIABLE


@dataclass(frozen=True)
class Orders:
    folder: Path
    """The processes of the run share it."""
    name: str = "original"
    """Which of the runs it is."""
    steps: int = 0
    """After this many steps, training ends. 0 is no limit."""
    cuts_evaluations: bool = True
    """Whether those that follow the training get only a few batches."""
    lines: Mapping[str | int, frozenset[int]] = field(default_factory=dict)
    """By file, or by a cell's execution count: the lines that must say when they run."""

    def variables(self) -> dict[str, str]:
        (file := self.folder / "orders").write_bytes(pickle.dumps(self))
        return {ORDERS_VARIABLE: str(file)}


@functools.cache
def orders() -> Orders | None:
    file = os.environ.get(ORDERS_VARIABLE)
    return pickle.loads(Path(file).read_bytes()) if file else None
