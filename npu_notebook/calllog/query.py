"""Picks and orders rows of the call log. The magic's flags and the explorer's controls both come here."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from npu_notebook.calllog.log import Call
from npu_notebook.catalog.rules import RULES, STATUSES

_URGENCY = {status: position for position, status in enumerate(STATUSES)}

ORDERS: dict[str, Callable[[Call], Any]] = {
    "status": lambda call: _URGENCY[call.status],
    "time": lambda call: 0,  # the log is already in the order of first calls, and sorting is stable
    "place": lambda call: (call.file, call.cell or 0, call.line),
    "api": lambda call: call.api,
    "count": lambda call: -call.count,
}


def api_matches(api: str, pattern: str) -> bool:
    """Whether the name fits a pattern with `*`, or else contains the text. Letter case does not count.

    Text that is a whole word of some API's name matches whole words only, so `to` does not match `torch`.
    """
    if "*" in pattern:
        return fnmatch.fnmatchcase(api.lower(), pattern.lower())
    if _is_whole_words(pattern):
        return _words(pattern) in _words(api)
    return pattern.lower() in api.lower()


@functools.cache
def _is_whole_words(pattern: str) -> bool:
    return any(_words(pattern) in _words(api) for api in RULES)


@functools.cache
def _words(name: str) -> str:
    """`torch.cuda.CUDAGraph` gives ` torch cuda cuda graph `."""
    return f" {' '.join(re.findall('[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])', name)).lower()} "


@dataclass(frozen=True)
class CallQuery:
    statuses: tuple[str, ...] = ()
    api: str = ""
    cells: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    search: str = ""
    """Words that must all appear somewhere in the row."""
    order: str = "status"
    reverse: bool = False

    @property
    def filters(self) -> bool:
        return bool(self.flags)

    @property
    def flags(self) -> str:
        """Its filters, as the magic takes them."""
        given = {
            "status": self.statuses,
            "api": [self.api],
            "cell": self.cells,
            "rank": self.ranks,
            "search": [self.search],
        }
        words = {name: " ".join(map(str, values)) for name, values in given.items()}
        return " ".join(f"--{name} {value}" for name, value in words.items() if value)

    def apply(self, calls: Iterable[Call]) -> list[Call]:
        if self.statuses:
            calls = [call for call in calls if call.status in self.statuses]
        if self.cells:
            calls = [call for call in calls if call.cell in self.cells]
        if self.ranks:
            calls = [call for call in calls if call.rank in self.ranks]
        if self.api:
            calls = list(calls)
            names = {name for name in {call.api for call in calls} if api_matches(name, self.api)}
            calls = [call for call in calls if call.api in names]
        search = self.search.casefold().replace("…", " ").replace(" -> ", " → ")  # as a row shows it, or as typed
        for numbered, word in re.findall(r"((?:cell|line|rank) [0-9]+)\b,?|(\S+)", search):
            wanted = f"{numbered}\n" if numbered else word  # or `cell 3` would find cell 30, and any other 3
            calls = [call for call in calls if wanted in _searched(call)]
        ordered = sorted(calls, key=ORDERS[self.order])
        return ordered[::-1] if self.reverse else ordered


def _searched(call: Call) -> str:
    fields = [call.source, call.api, call.argument, f"{call.before} → {call.after}", call.status, call.note]
    fields += [f"{call.file}:{call.line}"] if call.file else []
    numbers = {"cell": call.cell, "line": call.line, "rank": call.rank}
    fields += [f"{name} {number}\n" for name, number in numbers.items() if number is not None]
    return "\n".join(fields).casefold()
