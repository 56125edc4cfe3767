"""What a verdict does not cover."""

from collections.abc import Iterator, Sequence

from npu_notebook.catalog.operators import limits
from npu_notebook.checking.cuda_code import is_python
from npu_notebook.checking.result import Unchecked
from npu_notebook.checking.running import Run
from npu_notebook.launch.protection.trial import about_refused
from npu_notebook.places import Place
from npu_notebook.porting.findings import UNREADABLE, ScanFinding

_LOST = "A process could not write its records, so findings may be missing. Check that TMPDIR has free space."
_UNLISTED = (
    "The project has too many files for a copy, so these folders were links, which the program may not have searched. "
    "Keep the data outside the project, and link to it."
)
_THREADS = "Only the main thread of each process is profiled. On other threads, only refused operators are detected."
_CHILDREN = "If the program starts other processes, only their failures in your own Python code are seen."


def not_checked(run: Run, scan: Sequence[ScanFinding], emulated: bool, shapes_only: bool) -> Iterator[Unchecked]:
    if not run.is_whole:
        yield Unchecked("records", _LOST, needed=True)
    if run.outcome.unlisted:
        yield Unchecked("folders", _UNLISTED, tuple(Place(file=each) for each in run.outcome.unlisted), needed=True)
    if run.stopped:
        yield Unchecked(
            "the rest", f"The program was stopped after step {run.steps:,}. The code after that did not run."
        )
    elif run.bounds.steps and 0 < run.steps < run.bounds.steps:
        yield Unchecked("steps", f"The program ended after step {run.steps:,} of the {run.bounds.steps:,} asked for.")
    for incident in run.incidents_of("exited"):
        if later := tuple(
            Place(number, str(run.program.path or ""))
            for number, _ in (run.program.cells or ())[incident.site.place.cell :]
        ):
            yield Unchecked(
                "later cells", "An earlier cell ended the program, so these cells did not run.", places=later
            )
    if cells := run.program.left_out:
        yield Unchecked(
            "cells", "These cells failed in the notebook, or call `check`, so they were skipped.", places=cells
        )
    if not all([*(each.finished for each in run.profiles), *(each.ended for each in run.processes)]):
        yield Unchecked("killed", "A process was killed, so its last operators are missing from the profile.")
    code = [each.place for each in scan if is_python(each) and each.line and each.rule != UNREADABLE]
    loaded = {place.file for place in run.lines}
    if never := [place for place in dict.fromkeys(code) if place not in run.lines]:
        never.sort(key=lambda place: place.file not in loaded)
        yield Unchecked("lines", "These lines have CUDA code, and never ran.", places=tuple(never))
    if unread := tuple(each.place for each in scan if each.rule == UNREADABLE):
        yield Unchecked("files", "The scan could not read these files. `npu-notebook scan` says why.", places=unread)
    if emulated and (unknown := _without_a_source(run)):
        what = "No source says which dtypes and shapes the chip accepts for these operators."
        yield Unchecked("operators", what, operators=unknown)
    yield Unchecked("threads", _THREADS)
    yield Unchecked("children", _CHILDREN)
    yield Unchecked("memory", _about_memory(run))
    if shapes_only:
        guessed = tuple(dict.fromkeys(run.place_of(guess) for guess in run.memory.guesses))
        what = "Large tensors had no values, so the program may behave differently with real values."
        yield Unchecked("values", what, places=guessed)
    if emulated:
        yield Unchecked("speed", "The emulator cannot measure speed. Only known slow paths are found.")
        yield Unchecked("numerics", "The CPU's kernels computed the results. On a chip, use `run --compare FILE`.")
    else:
        yield Unchecked("speed", "Nothing was timed. Only known slow paths are found.")
        yield Unchecked("numerics", "Results were not compared with the CPU's. Use `run --compare FILE`.")


def refused_writes(paths: Sequence[str]) -> Iterator[Unchecked]:
    if paths:
        places = tuple(Place(file=path) for path in dict.fromkeys(paths))
        yield Unchecked("writes", about_refused(paths), places=places, needed=True)


def _without_a_source(run: Run) -> tuple[str, ...]:
    described = limits.swept() - limits.undescribed()
    ran = {row.op for row in run.rows if row.placement == "npu" and row.computes}
    return tuple(sorted(name for name in ran if name.removeprefix("aten::") not in described))


def _about_memory(run: Run) -> str:
    text = "The temporary memory inside operators, and the memory of CANN and HCCL, are not counted."
    if run.memory.fits is None and run.used_npu:
        return f"{text} The count ends before the program does, so the peak may be higher."
    if run.steps == 1:
        return f"{text} The peak usually comes in the second step, which did not run."
    return text
