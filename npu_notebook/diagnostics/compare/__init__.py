"""Each operator's result against the CPU's, on the same inputs, so that errors do not accumulate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from npu_notebook.catalog.chips import CHIPS
from npu_notebook.diagnostics.compare.checker import Checker
from npu_notebook.diagnostics.compare.measures import VERDICTS, GivenThresholds, Thresholds
from npu_notebook.diagnostics.compare.reference import compare_reference, save_reference
from npu_notebook.diagnostics.watching import on_chip
from npu_notebook.patching.shapes_only import refuse_without_values

if TYPE_CHECKING:
    import pandas

__all__ = ["Comparison", "compare", "compare_reference", "save_reference"]

COLUMNS = "cell file line source op dtype count max_abs_error max_rel_error cosine verdict module note".split()


class Comparison:
    def __init__(self, checker: Checker, emulated: bool) -> None:
        self._checker = checker
        self.emulated = emulated

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        """The frame's rows as plain values."""
        rows = sorted(self._checker.rows.items(), key=lambda item: (VERDICTS.index(item[1].verdict), item[1].order))
        return [
            (*place, op, dtype, row.count, *row.errors, row.verdict, module, row.note)
            for (place, op, dtype, module), row in rows
        ]

    @property
    def frame(self) -> pandas.DataFrame:
        """Failures first, in the order in which they happened. Each row holds its worst call's errors."""
        import pandas

        numbers = dict.fromkeys(("max_abs_error", "max_rel_error", "cosine"), "float64")
        return pandas.DataFrame(self.rows, columns=COLUMNS).astype(
            {"cell": "Int64", "line": "int64", "count": "int64", **numbers}
        )

    @property
    def unchecked(self) -> list[str]:
        """The operators that the CPU could not repeat."""
        return sorted(self._checker.unchecked)

    def __repr__(self) -> str:
        lines = ["Comparison with the CPU [emulated]" if self.emulated else "Comparison with the CPU", str(self.frame)]
        if self.unchecked:
            lines.append(f"Not checked: {', '.join(self.unchecked)}")
        return "\n".join(lines)


@contextlib.contextmanager
def compare(thresholds: GivenThresholds = None) -> Iterator[Comparison]:
    """In a `with` block, compare each operator of this thread with the CPU, also in backward.

    The program's results and random numbers do not change.

    Args:
        thresholds: The largest `max_rel_error` that passes. Give a number, or a dict such as `{"float16": 0.01}`.
            A value in the dict can also be a pair, `(warn, fail)`.

    Yields:
        A result with `frame`, and with `unchecked` for the operators that the CPU could not repeat.
    """
    refuse_without_values()
    limits, real = Thresholds(thresholds), on_chip()
    npu = torch.get_device_module("npu")
    npu.set_device(npu.current_device())
    checker = Checker(limits, CHIPS.get(npu.get_device_name().strip()))
    with checker.checking():
        yield Comparison(checker, emulated=not real)
