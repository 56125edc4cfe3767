"""Findings from the memory count."""

from collections import Counter
from collections.abc import Iterator

from npu_notebook.checking.result import Finding
from npu_notebook.checking.run import Run
from npu_notebook.places import Place

_SAVINGS = 2


def of_memory(run: Run, crash: Finding | None) -> Iterator[Finding]:
    """At the line that holds the most at the peak, or that crashed because it asked for even more."""
    result, usage = run.memory, run.memory.fullest
    for each in usage.fusable if usage else ():
        what = "This line keeps values for backward that a fused operator does not."
        yield Finding("note", "memory", run.place_of(each), each.source, what, each.advice)
    if usage is None or not (result.fits is False or result.nearly_full):
        return
    held: Counter[tuple[Place, str]] = Counter()
    for row in usage.alive:
        if row.line:
            held[run.place_of(row), row.source] += row.bytes
    (place, source), size = held.most_common(1)[0] if held else ((Place(), ""), 0)
    need = f"needs at least {_size(usage.needed)}, and {usage.device} has {_size(usage.capacity)}."
    if crash and (usage.refused or 0) > size:
        place, source = crash.place, crash.source
        need += f" This line asks for {_size(usage.refused or 0)}."
    elif size:
        need += f" This line holds {_size(size)} at the peak."
    fixes = [f"{saving.how} That saves up to {_size(saving.bytes)}." for saving in result.savings[:_SAVINGS]]
    fix = " ".join([*fixes, "`run --memory-report` shows everything that is in memory at the peak."])
    if result.fits is False:
        yield Finding("blocker", "memory", place, source, f"The program does not fit: it {need}", fix)
    else:
        what = f"The program may not fit, because the temporary memory inside operators is not counted: it {need}"
        yield Finding("note", "memory", place, source, what, fix)


def _size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
