"""Each operator's result against the CPU's, on the same inputs, so that errors do not accumulate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from npu_notebook.catalog.chips import CHIPS
from npu_notebook.diagnostics.compare.result import Comparison

if TYPE_CHECKING:
    from npu_notebook.diagnostics.compare.measures import GivenThresholds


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
    import torch

    from npu_notebook.diagnostics.compare.checker import Checker
    from npu_notebook.diagnostics.compare.measures import Thresholds
    from npu_notebook.diagnostics.watching import on_chip
    from npu_notebook.patching.shapes_only import refuse_without_values

    refuse_without_values()
    limits, result = Thresholds(thresholds), Comparison(emulated=not on_chip())
    npu = torch.get_device_module("npu")
    npu.set_device(npu.current_device())
    checker = Checker(result, limits, CHIPS.get(npu.get_device_name().strip()))
    with checker.checking():
        yield result
