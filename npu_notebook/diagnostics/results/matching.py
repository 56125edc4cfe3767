"""Holds a run's fingerprints against the reference's. This module imports no torch.

Only what the program can see decides: a model's output, a loss, a gradient, a weight, a value that is read back. The
modules inside a model then say where the difference began.
"""

import difflib
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from npu_notebook.diagnostics.results.numbers import Fingerprint, Numbers, Values

ROUNDING = {"bfloat16": 2e-2, "float16": 4e-3}
"""The relative difference that one module's rounding may make. Any other dtype gets that of float32."""
FLOAT32_ROUNDING, FLOAT32_ROUNDING_ON_A_CHIP = 1e-4, 5e-3
GROWTH, MOST_ALLOWED = 10, 0.25
"""An earlier difference may have grown this many times. Once that allows so much, nothing can be said any more."""
_TIE = 1e-5
"""After a difference above this, `argmax` or sampling may choose otherwise."""
_SAME_LINE = 0.8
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
    only_one_drew: bool = False
    """Whether, just before the cut, one run drew random numbers and the other none."""
    unpaired: list[Fingerprint] = field(default_factory=list)
    """The reads that the other run does not have."""


def match(
    found: Sequence[Numbers],
    expected: Sequence[Numbers],
    on_chip: bool,
    unstable: Collection[Key] = (),
    draws_may_differ: bool = True,
) -> Match:
    result, theirs = Match(), _by_owner(expected)
    for owner, ours in _by_owner(found).items():
        paired = _paired(ours, theirs.get(owner, {}), result.unpaired)
        pairs = (pair for key, *pair in paired if (owner, *key) not in unstable)
        _Walk(result, on_chip, theirs.get(owner, {}), draws_may_differ).along(pairs)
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

    def __init__(self, result: Match, on_chip: bool, expected: dict[Key, Fingerprint], draws_may_differ: bool) -> None:
        self._result, self._on_chip, self._draws_may_differ = result, on_chip, draws_may_differ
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
        result, draws = self._result, (0, 0)
        for found, expected in pairs:
            self._rounding = max(self._rounding, *(ROUNDING.get(each.values.dtype, 0) for each in (found, expected)))
            allowed = self._rounding + GROWTH * self._drift
            is_seen = expected.kind not in ("inner", "input")
            share = self._share(found, expected)
            differs = share > (0 if expected.values.is_discrete and found.values.is_discrete else allowed)
            if cut := self._cut(found, expected, differs and (is_seen or expected.kind == "input"), allowed):
                result.cut, result.cut_at = cut, found
                result.only_one_drew = (found.draws == draws[0]) != (expected.draws == draws[1])
                result.difference = next(_new_nans_in_losses([[found, expected], *pairs]), None)
                return
            draws = found.draws, expected.draws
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
        if expected.draws if self._on_chip else (differs and found.draws != expected.draws and self._draws_may_differ):
            return "random numbers"
        is_tie = differs and expected.values.is_discrete and self._drift > _TIE and self._first is None
        is_tie = is_tie and not _is_mostly_another(found.values, expected.values)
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
        if (
            is_number
            and self._drift
            and (share := _share(ours, theirs, 1)) <= GROWTH * self._drift + self._rounding / 100
        ):
            return share  # it may be a sum that cancels
        return _share(ours, theirs, 0)


def _new_nans_in_losses(pairs: Sequence[list[Fingerprint]]) -> Iterator[Difference]:
    """Neither rounding nor other random numbers excuse these."""
    for found, expected in pairs:
        if found.kind == "loss" and found.values.nans and not expected.values.nans + expected.values.infinities:
            yield Difference(found, expected, math.inf)


def _is_mostly_another(found: Values, expected: Values) -> bool:
    """Ties change a few values. An inverted mask changes all."""
    count = math.prod(expected.shape)
    is_mask = count >= 16 and found.shape == expected.shape and expected.norm**2 <= count + 1
    return is_mask and found.distance(expected) ** 2 > count / 8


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


def _paired(
    found: dict[Key, Fingerprint], expected: dict[Key, Fingerprint], unpaired: list[Fingerprint]
) -> Iterator[tuple[Any, ...]]:
    """A line that was edited has another text. Such reads are paired in their order, or else by the nearest text."""
    ours, theirs = (
        [key for key in one if key[0] == "read" and key not in other]
        for one, other in ((found, expected), (expected, found))
    )
    if len(ours) == len(theirs):
        renamed = dict(zip(ours, theirs, strict=True))
    else:
        new, old = (
            {key[1] for key in one} - {key[1] for key in other} for one, other in ((ours, expected), (theirs, found))
        )
        texts = {near: text for text in old for near in difflib.get_close_matches(text, new, 1, _SAME_LINE)}
        renamed = {key: ("read", texts[key[1]], *key[2:]) for key in ours if key[1] in texts}
    for key, fingerprint in found.items():
        if (key := renamed.get(key, key)) in expected:
            yield key, fingerprint, expected[key]
        elif fingerprint.kind == "read":
            unpaired.append(fingerprint)
