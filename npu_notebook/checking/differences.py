"""Holds the run of the port against the run of the original."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator

from npu_notebook.checking import crashes
from npu_notebook.checking.crashes import source_at
from npu_notebook.checking.result import Finding
from npu_notebook.checking.run import Run
from npu_notebook.places import Place
from npu_notebook.porting.findings import SUBSTITUTES_FOLDER
from npu_notebook.porting.plan import Change, lines

KEEP_ON = "Until then, keep the transfer on."
_LEFT = f"Find what chooses the device here, such as a library or a settings file, and make it choose `npu`. {KEEP_ON}"
_OTHER = (
    "If the program's choices depend on the clock, fix them. Otherwise look for a CUDA check that the port left. "
    f"{KEEP_ON}"
)
_NAMED = 3


class Lines:
    """Pairs the port's lines with the original's. A block of changed lines counts as one line, its first."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self._before: dict[Place, int] = {}
        self._after: dict[Place, int] = {}
        for file, cell, before, after in changes:
            matcher = difflib.SequenceMatcher(None, lines(before), lines(after), autojunk=False)
            for kind, start, end, new_start, new_end in matcher.get_opcodes():
                for offset in range(new_end - new_start):
                    line = start + 1 + (offset if kind == "equal" else 0)
                    self._after[Place(cell, file, new_start + offset + 1)] = line
                if kind == "replace":
                    self._before.update({Place(cell, file, line + 1): start + 1 for line in range(start, end)})

    def of_original(self, place: Place) -> Place:
        return place._replace(line=self._before.get(place, place.line))

    def of_port(self, place: Place) -> Place:
        return place._replace(line=self._after.get(place, place.line))


def differences(first: Run, second: Run, paired: Lines) -> Iterator[Finding]:
    failures = [each for each in crashes.failures(second, translating=False) if each.severity == "blocker"]
    if failures:
        what = f"The port does not run without the transfer. {failures[0].what}"
        fix = f"Make the manual changes that `npu-notebook port` lists. {KEEP_ON}"
        place = paired.of_port(failures[0].place)
        yield Finding("note", "port", place, source_at(first, place), what, fix, failures[0].count)
    elif translated := [call for call in second.calls if "::" not in call.api and "cuda" in call.before]:
        call = translated[0]
        place = paired.of_port(second.place_of(call))
        what = "The port switches the transfer on by itself, so it was not tried without it."
        yield Finding("note", "port", place, call.source, what, "Remove npu_notebook from the program.")
    else:
        yield from _other_operators(first, second, paired)


def _other_operators(first: Run, second: Run, paired: Lines) -> Iterator[Finding]:
    """The totals decide, since only the first calls of a run have their lines. Those then say where."""
    before, after = _totals(first), _totals(second)
    changed = {op for op in before | after if before[op] != after[op]}
    by_line: Counter[tuple[Place, str]] = Counter()
    shown: dict[Place, tuple[Place, str]] = {}
    for run, sign, pair in ((first, 1, paired.of_original), (second, -1, paired.of_port)):
        for row in run.rows:
            if (
                row.line
                and (row.op in changed or not second.used_npu)
                and SUBSTITUTES_FOLDER not in row.file.split("/")
            ):
                by_line[place := pair(run.place_of(row)), row.op] += sign * row.count
                shown.setdefault(place, (run.place_of(row) if run is first else place, row.source))
    places = [shown[place] for place in dict.fromkeys(place for (place, _), count in by_line.items() if count)]
    place, source = places[0] if places else (Place(), "")
    also, count = tuple(other for other, _ in places[1:]), sum(abs(before[op] - after[op]) for op in changed)
    if not second.used_npu:
        what = "Without the transfer, the port never used the NPU."
        yield Finding("note", "port", place, source, what, _LEFT, count or 1, also)
    elif changed:
        counts = [f"{op} {after[op]:,} times, not {before[op]:,}" for op in sorted(changed)[:_NAMED]]
        what = f"Without the transfer, the port runs other operators on the NPU: {'; '.join(counts)}."
        yield Finding(
            "note", "port", place, source, what, _LEFT if before.total() > after.total() else _OTHER, count, also
        )


def _totals(run: Run) -> Counter[str]:
    """Of a process that was ended from outside, the count is by chance."""
    totals: Counter[str] = Counter()
    for row in (row for tally in run.tallies if tally.finished for row in tally.rows):
        totals[row.op] += row.count if row.placement not in ("sync", "transfer", "workaround") else 0
    return totals
