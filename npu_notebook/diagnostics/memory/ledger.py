"""Follows one device's blocks, and keeps those that were alive at its peak."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from npu_notebook.diagnostics.memory.origins import FREED, RMS_NORM, UNTRACED, Origin
from npu_notebook.diagnostics.memory.usage import Alive, Fusable, Kind
from npu_notebook.places import Site

_POINTS = 256


@dataclass(slots=True)
class Block:
    size: int
    origin: Origin
    kind: Kind
    born: int
    dtype: str = ""
    """Known only for a block that a parameter or an optimizer holds."""


class Ledger:
    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.allocated = self.peak = self.reserved = 0
        self.least_peak = 0
        """With the blocks that were not recorded, where that is known."""
        self.refused: int | None = None
        self.uses: set[str] = set()
        self.timeline: list[tuple[int, int]] = []
        self._count = self._count_at_peak = 0
        self._step, self._plotted = 1, 0
        self._freed_since_peak: list[Block] = []
        self._in_backward = False
        self._freed_in_backward: list[Block] = []
        self._before_step = 0, 0
        self._first_steps: dict[int, tuple[int, int]] = {}
        """For each optimizer that has just made its state: the peak until then, and what the step left behind."""

    def take(self, address: int, size: int, reserved: int, origin: Origin) -> None:
        self._count += 1
        self.blocks[address] = Block(size, origin, origin.kind, self._count)
        self.allocated += size
        self.reserved = max(self.reserved, reserved)
        self.uses |= origin.uses
        if self.allocated > self.peak:
            self.peak, self._count_at_peak = self.allocated, self._count
            self._freed_since_peak.clear()
        self._in_backward = origin.kind == "gradient"
        # What backward lets go of was saved for it, also where no module made it.
        for block in self._freed_in_backward if self._in_backward else ():
            block.kind = "activation"
        self._freed_in_backward.clear()
        self._plot(reserved)

    def give_back(self, address: int) -> None:
        if block := self.blocks.pop(address, None):
            self.allocated -= block.size
            if block.born <= self._count_at_peak:
                self._freed_since_peak.append(block)
            if self._in_backward and block.kind == "other":
                self._freed_in_backward.append(block)

    def add_freed(self, allocated: int) -> None:
        """Count what an error freed before the recording began. `allocated` is rounded, to 1% at worst."""
        if allocated > 1.01 * self.allocated:
            self.take(0, allocated - self.allocated, self.reserved, FREED)
            self.start_plot()

    def mark(self, address: int, kind: Kind, dtype: str) -> None:
        """Who holds a block says more than who made it."""
        if block := self.blocks.get(address):
            block.kind, block.dtype = kind, dtype

    def before_step(self) -> None:
        self._before_step = self.peak, self._count

    def after_step(self, optimizer: int, held: Iterable[int]) -> None:
        """`held` has the addresses of its state and its gradients, which may both be there in the next forward pass."""
        peak, count = self._before_step
        blocks = [self.blocks[address] for address in set(held) if address in self.blocks]
        state = sum(block.size for block in blocks if block.kind == "optimizer" and block.born > count)
        self._first_steps.pop(optimizer, None)
        if state:
            self._first_steps[optimizer] = peak, state + sum(block.size for block in blocks if block.kind == "gradient")

    @property
    def next_peak(self) -> int:
        steps = self._first_steps.values()
        return max((peak for peak, _ in steps), default=0) + sum(more for _, more in steps)

    def at_peak(self) -> list[Block]:
        still_alive = [block for block in self.blocks.values() if block.born <= self._count_at_peak]
        return [*still_alive, *self._freed_since_peak]

    def alive(self, peak: int) -> tuple[Alive, ...]:
        """Rows that add up to `peak`, which the chip's own statistics may put above this ledger's."""
        counts: Counter[tuple[Origin, Kind]] = Counter()
        sizes: Counter[tuple[Origin, Kind]] = Counter()
        for block in self.at_peak():
            key = Origin(block.origin.site, block.origin.library, "other"), block.kind
            counts[key] += 1
            sizes[key] += block.size
        if peak > self.peak:
            sizes[UNTRACED, "other"] += peak - self.peak
        return tuple(
            Alive(*origin.site.columns, kind, counts[origin, kind], size, origin.library)
            for (origin, kind), size in sizes.most_common()
        )

    def fusable(self, peak: int) -> tuple[Fusable, ...]:
        found = []
        forward = [each for each in self.at_peak() if each.origin.fused and each.kind in ("activation", "other")]
        for operator in dict.fromkeys(each.origin.fused for each in forward):
            sizes, sites = [], Counter[Site]()
            for block in (each for each in forward if each.origin.fused == operator):
                sizes.append(block.size)
                sites[block.origin.site] += block.size
            saved = sum(sizes)
            if operator == RMS_NORM:  # which keeps its result. Each call has left one small block, its scales
                large = [size for size in sizes if size > max(sizes) / 16]
                saved -= min(len(sizes) - len(large) or len(large) // 2, len(large)) * min(large)
            if saved >= max(peak / 10, 256 << 20):
                site = sites.most_common(1)[0][0]
                found.append(Fusable(*site.columns, operator, saved))
        return tuple(found)

    def model_bytes(self) -> dict[str, int]:
        found = dict.fromkeys(("parameter", "gradient", "optimizer", "float32"), 0)
        for block in self.at_peak():
            for name in {block.kind, block.dtype} & found.keys() if block.dtype else ():
                found[name] += block.size
        return {**found, "backward": self._gradients_of_activations()}

    def _gradients_of_activations(self) -> int:
        """A block of a parameter's size is taken for its gradient. DDP's and FSDP's buffers are left out too."""
        blocks = self.at_peak()
        of_parameters = {block.size for block in blocks if block.kind == "parameter"}
        loose = [block for block in blocks if block.kind == "gradient" and not block.dtype]
        sizes = [block.size for block in loose if block.origin.uses <= {"checkpointing"}]
        return sum(size for size in sizes if size not in of_parameters)

    def start_plot(self) -> None:
        """The blocks so far were there at the start, so they are one point."""
        self.timeline, self._step, self._plotted = [], 1, 0
        self._plot(self.reserved)

    def _plot(self, reserved: int) -> None:
        """When the line is full, each point comes to stand for twice as many allocations."""
        line = self.timeline
        if self._plotted // self._step == 2 * _POINTS:
            line[:] = [(max(a[0], b[0]), max(a[1], b[1])) for a, b in zip(line[::2], line[1::2], strict=True)]
            self._step *= 2
        before = line.pop() if self._plotted % self._step else (0, 0)
        line.append((max(before[0], self.allocated), max(before[1], reserved)))
        self._plotted += 1
