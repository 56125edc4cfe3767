"""Counts a process's steps, tells those on the NPU from those on the CPU, and says when there have been enough."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

from npu_notebook.calllog.sites import locate, user_frame
from npu_notebook.places import Site

SPARE_CPU_STEPS = 100
"""An optimizer on the CPU may be a warm-up. It gets this many steps beyond the limit, so that a job still stops."""
SPARE_BACKWARDS = 256
"""Where there is an optimizer, this many backward passes in a row may be the accumulation of one step."""
SPARE_FOR_OTHERS = 12
"""Training goes on for so many more steps while another optimizer has taken none, as in a GAN with `n_critic`."""


class Steps:
    def __init__(self, limit: int) -> None:
        """A `limit` of 0 is none."""
        self._limit = limit
        self._counts: WeakKeyDictionary[Any, list[int]] = WeakKeyDictionary()
        self._backwards = 0
        """On the NPU, since an optimizer's last step."""
        self._unused: WeakKeyDictionary[Any, Site] = WeakKeyDictionary()
        self._waited: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self.has_optimizer = False
        self.cpu_site = Site()
        self.on_npu = self.on_cpu = 0

    @property
    def unused(self) -> tuple[Site, ...]:
        """Where the optimizers were made that have taken no step."""
        return tuple(self._unused.values())

    def note_optimizer(self, optimizer: Any) -> None:
        self.has_optimizer = True
        if optimizer not in self._counts and (frame := user_frame(sys._getframe())):
            self._unused[optimizer] = locate(frame)

    def of_optimizer(self, optimizer: Any) -> int | None:
        """How many steps it is past the limit: 0 at the limit, and None below it."""
        counts = self._counts.setdefault(optimizer, [0, 0])
        # An offloaded optimizer keeps its parameters on the CPU, and gets their gradients from the NPU.
        parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
        on_npu, self._backwards = self._backwards > 0 or any(not each.is_cpu for each in parameters), 0
        counts[on_npu] += 1
        if not on_npu and counts[0] > self.on_cpu and (frame := user_frame(sys._getframe())):
            self.cpu_site = locate(frame)
        self.on_cpu, self.on_npu = max(self.on_cpu, counts[0]), max(self.on_npu, counts[1])
        self._unused.pop(optimizer, None)
        if not on_npu:
            return self._past(counts[0] - SPARE_CPU_STEPS)
        waited = self._waited.get(optimizer, 0)
        if self._unused and self._past(counts[1] - waited) == 0 and waited < SPARE_FOR_OTHERS:
            waited = self._waited[optimizer] = waited + 1
        return self._past(counts[1] - waited)

    def of_backward(self) -> int | None:
        """A program that updates its weights by hand takes a step with each backward pass."""
        self._backwards += 1
        by_hand = self._backwards - SPARE_BACKWARDS * self.has_optimizer
        self.on_npu = max(self.on_npu, by_hand)
        return self._past(by_hand)

    def _past(self, steps: int) -> int | None:
        return steps - self._limit if 0 < self._limit <= steps else None
