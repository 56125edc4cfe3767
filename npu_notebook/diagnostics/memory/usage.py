"""One device's use of memory, as plain data. This module imports no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from npu_notebook.catalog.operators.advice import FUSIONS
from npu_notebook.places import Placed

Kind = Literal["parameter", "gradient", "optimizer", "activation", "other"]
KINDS: tuple[Kind, ...] = ("parameter", "gradient", "optimizer", "activation", "other")
NEARLY_FULL = 0.9


@dataclass(frozen=True)
class Alive(Placed):
    """The blocks of one kind that one line made, and that were alive at the peak."""

    cell: int | None
    file: str
    line: int
    """0 for blocks that no recorded line made."""
    source: str
    kind: Kind
    count: int
    bytes: int
    library: str = ""
    """The innermost line of a library below the user's, such as `transformers/trainer.py:120`."""


@dataclass(frozen=True)
class Fusable(Placed):
    """What one of torch_npu's fused operators would not keep for backward, and the line that holds most of it."""

    cell: int | None
    file: str
    line: int
    source: str
    operator: str
    bytes: int

    @property
    def advice(self) -> str:
        call = next(each.call for each in FUSIONS if each.operator == self.operator)
        return f"`torch_npu.{self.operator}{call}` would save up to {self.bytes / 2**30:,.1f} GiB here."


@dataclass(frozen=True)
class Usage:
    """Sizes are in bytes."""

    device: str
    rank: int | None
    chip: str
    emulated: bool
    shapes_only: bool
    capacity: int
    peak: int
    reserved: int
    """The most that the allocator held, with its cache and its gaps."""
    finished: bool
    """False where the program failed or was killed, so that its true peak may be higher."""
    refused: int | None
    """What was asked for when the device ran out of memory. It is 0 where that size is not known."""
    alive: tuple[Alive, ...]
    timeline: tuple[tuple[int, int], ...]
    """The most allocated and reserved in each equal share of the allocations."""
    model_bytes: dict[str, int]
    """Of the peak, what parameters, their `.grad` and optimizers hold: by kind, and in all as `float32`.

    `backward` is what backward holds besides: the gradients of activations.
    """
    uses: tuple[str, ...]
    """Which of `checkpointing`, `sharding` and `data parallel` the program already has."""
    next_peak: int = 0
    """After an optimizer's first step: the most that the next one needs, which starts with its state."""
    left_over: tuple[str, ...] = ()
    """The notebook's variables that the cell does not use, and that hold `left_over_bytes` of the peak."""
    left_over_bytes: int = 0
    fusable: tuple[Fusable, ...] = ()
    """Only where that is a tenth of the peak, and 256 MiB."""

    @property
    def needed(self) -> int:
        """The least capacity that is known to be needed."""
        if self.refused is not None:
            return self.peak + self.refused
        return self.reserved if self.reserved > self.capacity else self.peak

    @property
    def fits(self) -> bool | None:
        """None where the program stopped early, before the device was full, or where its next step may not fit."""
        if self.refused is not None or self.shortfall:
            return False
        return True if self.finished and self.next_peak <= self.capacity else None

    @property
    def shortfall(self) -> int:
        return max(self.needed - self.capacity, 0)

    @property
    def nearly_full(self) -> bool:
        return self.fits is not False and self.peak > NEARLY_FULL * self.capacity

    @property
    def by_kind(self) -> dict[Kind, int]:
        return {kind: sum(row.bytes for row in self.alive if row.kind == kind) for kind in KINDS}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Usage:
        rebuilt = {
            "alive": tuple(Alive(**row) for row in fields["alive"]),
            "timeline": tuple(map(tuple, fields["timeline"])),
            "uses": tuple(fields["uses"]),
            "fusable": tuple(Fusable(**row) for row in fields.get("fusable", ())),
            "left_over": tuple(fields.get("left_over", ())),
        }
        return cls(**{**fields, **rebuilt})
