"""What is kept of a run's results, and its JSON form. This module imports no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from npu_notebook.errors import InputError
from npu_notebook.places import NOWHERE, Site

Kind = Literal["input", "inner", "output", "loss", "gradient", "weight", "read"]
"""An `output` is that of a model, and an `inner` one is that of a module in it."""
_VERSION = 1


class Values(NamedTuple):
    """Of one tensor. NaN and infinities are counted, and otherwise taken as 0."""

    shape: tuple[int, ...]
    dtype: str
    norm: float
    sketch: tuple[float, ...]
    """Random projections. Their differences estimate the norm of the difference of two tensors."""
    head: tuple[float, ...]
    nans: int = 0
    infinities: int = 0

    def distance(self, other: "Values") -> float:
        sketched = math.dist(self.sketch, other.sketch) / math.sqrt(len(self.sketch))
        return max(sketched, abs(self.norm - other.norm), math.dist(self.head, other.head))

    @property
    def is_discrete(self) -> bool:
        return "float" not in self.dtype and "complex" not in self.dtype


class Fingerprint(NamedTuple):
    kind: Kind
    name: str
    """A module's or a weight's path, or the text of a line."""
    step: int
    """How many backward passes came before it."""
    values: Values
    draws: int = 0
    """How often the emulated device had drawn random numbers."""
    site: Site = NOWHERE


@dataclass(frozen=True)
class Numbers:
    """Of one thread."""

    owner: str
    """The names of its process, its rank and itself, which are the same in every run."""
    fingerprints: Sequence[Fingerprint]
    seeded_by_the_clock: bool = False


@dataclass(frozen=True)
class ProcessNumbers:
    threads: Sequence[Numbers]


def to_plain(numbers: Sequence[Numbers]) -> dict[str, Any]:
    """Without the lines, which an edit moves."""
    rows = [{"owner": each.owner, "fingerprints": [found[:5] for found in each.fingerprints]} for each in numbers]
    return {"version": _VERSION, "threads": rows}


def from_plain(plain: dict[str, Any]) -> tuple[Numbers, ...]:
    if plain["version"] != _VERSION:
        raise InputError("The numbers in this report are from a newer npu_notebook. Upgrade it, or check again.")

    def read(kind: Kind, name: str, step: int, values: list[Any], draws: int) -> Fingerprint:
        fields: list[Any] = [tuple(each) if isinstance(each, list) else each for each in values]
        return Fingerprint(kind, name, step, Values(*fields), draws)

    return tuple(Numbers(each["owner"], [read(*row) for row in each["fingerprints"]]) for each in plain["threads"])
