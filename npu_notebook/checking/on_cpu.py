"""Findings about a run that ended well, but did its work on the CPU."""

from collections import Counter
from collections.abc import Iterator

from npu_notebook.catalog.ignore_mark import IGNORE_MARK, has_ignore_mark
from npu_notebook.checking.result import Finding
from npu_notebook.checking.run import Run
from npu_notebook.places import Place

_LEAST_WORK = 1 << 20
"""In bytes. Less than this takes no time anywhere."""
_MOVE = "Move the model to the device before you make its optimizer. If this is only a warm-up, raise `--steps`."
_CHOSEN = f"Check how the program chooses its device. If this line is meant for the CPU, end it with `{IGNORE_MARK}`."


def left_on_the_cpu(run: Run) -> Iterator[Finding]:
    on_cpu = max(run.processes, key=lambda record: record.cpu_steps, default=None)
    if on_cpu and on_cpu.cpu_steps and not run.steps:
        what = "The program trains on the CPU. No optimizer took a step on the NPU."
        yield Finding(
            "blocker", "run", run.place_of(on_cpu.cpu_site), on_cpu.cpu_site.source, what, _MOVE, on_cpu.cpu_steps
        )
    elif heavy := list(_most_of_the_work(run)):
        yield from heavy
    elif on_cpu and on_cpu.cpu_steps:
        what, fix = "This optimizer trains on the CPU.", "If you did not intend that, move its model to the device."
        yield Finding("note", "run", run.place_of(on_cpu.cpu_site), on_cpu.cpu_site.source, what, fix, on_cpu.cpu_steps)


def _most_of_the_work(run: Run) -> Iterator[Finding]:
    """On the host only products and convolutions count, since every program prepares its data there."""
    lines: Counter[tuple[Place, str]] = Counter()
    for tally in run.tallies:
        for row in tally.on_host:
            is_preparation = tally.steps > 0 and row.last_step == 0
            if not (is_preparation or has_ignore_mark(row.source)):
                lines[run.place_of(row), row.source] += row.work
    on_npu = sum(tally.work for tally in run.tallies)
    if lines.total() > max(on_npu, _LEAST_WORK):
        (place, source), *others = [line for line, _ in lines.most_common()]
        what = f"The program does {lines.total() / (lines.total() + on_npu):.0%} of its work on the CPU."
        yield Finding("blocker", "run", place, source, what, _CHOSEN, also=tuple(other for other, _ in others))
