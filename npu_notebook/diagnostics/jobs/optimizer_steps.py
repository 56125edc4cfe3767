"""Counts a process's optimizer steps, and tells those that train on the NPU from those that stay on the CPU."""

import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from npu_notebook.calllog.sites import locate, user_frame
from npu_notebook.places import Site

SPARE_CPU_STEPS = 100
"""An optimizer on the CPU may be a warm-up. It gets this many steps beyond the limit, so that a job still stops."""


class Steps:
    def __init__(self, limit: int, backward_calls: Callable[[], int]) -> None:
        """A `limit` of 0 is none. `backward_calls` counts the operators that backward has run on the NPU."""
        self._limit, self._backward_calls, self._backward_seen = limit, backward_calls, 0
        self._counts: WeakKeyDictionary[Any, list[int]] = WeakKeyDictionary()
        self.cpu_site = Site()
        self.on_npu = self.on_cpu = 0
        self.stopped = False

    def count(self, optimizer: Any) -> None:
        counts = self._counts.setdefault(optimizer, [0, 0])
        on_npu = self._trains_on_npu(optimizer)
        counts[on_npu] += 1
        if not on_npu and counts[0] > self.on_cpu and (frame := user_frame(sys._getframe())):
            self.cpu_site = locate(frame)
        self.on_cpu, self.on_npu = max(self.on_cpu, counts[0]), max(self.on_npu, counts[1])
        self.stopped = self._limit > 0 and (self.on_npu >= self._limit or self.on_cpu >= self._limit + SPARE_CPU_STEPS)

    def _trains_on_npu(self, optimizer: Any) -> bool:
        if any(not parameter.is_cpu for group in optimizer.param_groups for parameter in group["params"]):
            return True
        # An offloaded optimizer keeps its parameters on the CPU, and gets their gradients from the NPU.
        before, self._backward_seen = self._backward_seen, self._backward_calls()
        return self._backward_seen > before
