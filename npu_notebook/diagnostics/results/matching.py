"""Holds a run's fingerprints against the reference's. This module imports no torch.

Only what the program can see decides: a model's output, a loss, a gradient, a weight, a value that is read back. The
modules inside a model then say where the difference began.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from npu_notebook.diagnostics.results.numbers import Fingerprint, Numbers, Values

ROUNDING = {"bfloat16": 2e-2, "float16": 4e-3}
"""The relative difference that one module's rounding may make. Any other dtype gets that of float32."""
FLOAT32_ROUNDING, FLOAT32_ROUNDING_ON_A_CHIP = 1e-4, 5e-3
GROWTH, MOST_ALLOWED = 10, 0.25
"""An earlier difference may have grown this many times. Once that allows so much, nothing can be said any more."""
_TIE = 1e-5
"""After a difference above this, `argmax` or sampling may choose otherwise."""
_SMALL_GRADIENT = 0.05
"""Of the largest one. A gradient that should be 0 is all rounding."""

Key = tuple[Any, ...]
Cut = Literal["", "random numbers", "rounding"]


@dataclass(frozen=True)
class Difference:
    found: Fingerprint
    expected: Fingerprint
    share: float
    """Of the expected tensor's norm."""


@dataclass
class Match:
    compared: int = 0
    difference: Difference | None = None
    cut: Cut = ""
    """Why the rest was left out."""
    cut_at: Fingerprint | None = None


def match(
    found: Sequence[Numbers], expected: Sequence[Numbers], on_chip: bool, unstable: Collection[Key] = ()
) -> Match:
    result, theirs = Match(), _by_owner(expected)
    for owner, ours in _by_owner(found).items():
        pairs = (pair for key, *pair in _paired(ours, theirs.get(owner, {})) if (owner, *key) not in unstable)
        _Walk(result, on_chip, theirs.get(owner, {})).along(pairs)
        if result.difference:
            break
    return result


def unstable_between(first: Sequence[Numbers], second: Sequence[Numbers]) -> dict[Key, Fingerprint]:
    """What two runs of the same thing do not agree on, past the rounding of threads."""
    others, unstable = _by_owner(second), {}
    for owner, fingerprints in _by_owner(first).items():
        for key, one in fingerprints.items():
            other = others.get(owner, {}).get(key)
            if other is None or _share(one.values, other.values, 0) > 1e-6:
                unstable[(owner, *key)] = one
    return unstable


class _Walk:
    """Along one thread's fingerprints, in their order."""

    def __init__(self, result: Match, on_chip: bool, expected: dict[Key, Fingerprint]) -> None:
        self._result, self._on_chip = result, on_chip
        self._rounding, self._drift = FLOAT32_ROUNDING_ON_A_CHIP if on_chip else FLOAT32_ROUNDING, 0.0
        self._first: Difference | None = None
        self._largest: dict[int, float] = {}
        """Each step's largest gradient."""
        for each in expected.values():
            if each.kind == "gradient":
                self._largest[each.step] = max(self._largest.get(each.step, 0), each.values.norm)
        self._weights: dict[str, Values] = {}
        self._moved: dict[str, float] = {}
        self._are_noise: set[str] = set()

    def along(self, pairs: Iterator[list[Fingerprint]]) -> None:
        result = self._result
        for found, expected in pairs:
            self._rounding = max(self._rounding, *(ROUNDING.get(each.values.dtype, 0) for each in (found, expected)))
            allowed = self._rounding + GROWTH * self._drift
            is_seen = expected.kind not in ("inner", "input")
            share = self._share(found, expected)
            differs = share > (0 if expected.values.is_discrete and found.values.is_discrete else allowed)
            if cut := self._cut(found, expected, differs and (is_seen or expected.kind == "input"), allowed):
                result.cut, result.cut_at = cut, found
                return
            if not differs:
                if self._first is None:  # else it may be that difference, thinned out
                    self._drift = max(self._drift, share)
                result.compared += is_seen
                self._first = None if expected.kind == "output" and not share else self._first
                continue
            self._first = self._first or Difference(found, expected, share)
            if is_seen:
                result.difference = self._first
                return

    def _cut(self, found: Fingerprint, expected: Fingerprint, differs: bool, allowed: float) -> Cut:
        if expected.draws if self._on_chip else (differs and found.draws != expected.draws):
            return "random numbers"
        is_tie = differs and expected.values.is_discrete and self._drift > _TIE and self._first is None
        has_new_nan = found.values.nans and not expected.values.nans
        return "rounding" if is_tie or (allowed > MOST_ALLOWED and differs and not has_new_nan) else ""

    def _share(self, found: Fingerprint, expected: Fingerprint) -> float:
        ours, theirs, name = found.values, expected.values, expected.name
        if expected.kind == "gradient":
            largest = self._largest[expected.step]
            if theirs.norm < 1e-3 * largest:
                self._are_noise.add(name)
            if self._drift and ours.infinities + ours.nans and theirs.infinities + theirs.nans:
                return 0  # a loss scale that is still too high
            return _share(ours, theirs, _SMALL_GRADIENT * largest)
        if expected.kind == "weight":
            before, self._weights[name] = self._weights.get(name, theirs), theirs
            if self._drift and before.shape == theirs.shape == ours.shape and ours.nans == theirs.nans:
                # Adam moves each value by its learning rate, even where the gradient's sign is by chance.
                self._moved[name] = self._moved.get(name, 0) + theirs.distance(before)
                if ours.distance(theirs) <= self._moved[name] * (10 if name in self._are_noise else 0.5):
                    if name in self._are_noise:
                        self._drift = max(self._drift, ours.distance(theirs) / math.sqrt(math.prod(theirs.shape)))
                    return 0
        is_number = math.prod(theirs.shape) == 1 and expected.kind != "weight" and not theirs.is_discrete
        return _share(ours, theirs, 1 if is_number and self._drift else 0)  # it may be a sum that cancels


def _share(found: Values, expected: Values, least_norm: float) -> float:
    if (found.shape, found.nans, found.infinities, len(found.head)) != (
        expected.shape,
        expected.nans,
        expected.infinities,
        len(expected.head),
    ):
        return math.inf
    distance = found.distance(expected)
    return distance and distance / (max(expected.norm, least_norm) or distance)


def _by_owner(numbers: Sequence[Numbers]) -> dict[Key, dict[Key, Fingerprint]]:
    """A launcher may start one program after another, and a module may run twice. So each key has a count."""
    owners, found = Counter[str](), {}
    for thread in numbers:
        owners[thread.owner] += 1
        counts, fingerprints = Counter[Key](), {}
        for each in thread.fingerprints:
            counts[each[:3]] += 1
            fingerprints[(*each[:3], counts[each[:3]])] = each
        found[thread.owner, owners[thread.owner]] = fingerprints
    return found


def _paired(found: dict[Key, Fingerprint], expected: dict[Key, Fingerprint]) -> Iterator[tuple[Any, ...]]:
    """A line that was edited has another text. Such reads are paired in their order, if they are as many."""
    ours, theirs = (
        [key for key in one if key[0] == "read" and key not in other]
        for one, other in ((found, expected), (expected, found))
    )
    renamed = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}
    for key, fingerprint in found.items():
        if (key := renamed.get(key, key)) in expected:
            yield key, fingerprint, expected[key]
