"""What a verdict does not cover."""

import re
from collections.abc import Iterator, Sequence

from npu_notebook.calllog.sites import shown
from npu_notebook.catalog.conditions import CONDITIONS
from npu_notebook.catalog.operators import limits, short_name
from npu_notebook.checking.crashes import our_doing
from npu_notebook.checking.cuda_code import unreached_lines
from npu_notebook.checking.kernels import not_compiled
from npu_notebook.checking.result import Unchecked
from npu_notebook.checking.run import Run
from npu_notebook.launch.protection.trial import about_refused
from npu_notebook.launch.reach import UNREACHED
from npu_notebook.launch.two_ranks import about_two_ranks
from npu_notebook.places import Place
from npu_notebook.porting.findings import UNREADABLE, ScanFinding
from npu_notebook.records.channel import LOST

_LOST = f"Findings may be missing. {LOST}"
_UNLISTED = (
    "The project has too many files for a copy, so these folders were links, which the program may not have searched. "
    "Keep the data outside the project, and link to it."
)
_OUTLIVED = "A process was still using the NPU when the program ended. Make the program wait for it."
_ALWAYS = "Speed, the chip's own rounding, and the memory that CANN, HCCL and operators take for themselves."


def not_checked(run: Run, scan: Sequence[ScanFinding], emulated: bool, shapes_only: bool) -> Iterator[Unchecked]:
    if not run.is_whole:
        yield Unchecked("records", _LOST, needed=True)
    if run.outcome.unlisted:
        yield Unchecked("folders", _UNLISTED, tuple(Place(file=each) for each in run.outcome.unlisted), needed=True)
    if run.unreached:
        yield Unchecked("children", f"{UNREACHED} Its command was: {shown(run.unreached[0])}", needed=True)
    if ours := our_doing(run):
        yield ours
    elif run.forced:
        what = f"The training loop could not be ended, so the program was stopped after step {run.steps:,}."
        yield Unchecked("the rest", f"{what} The code after that did not run.")
    elif run.bounds.steps and not (run.steps or run.failed):
        yield Unchecked("steps", "`--steps` was given, and the program took no step.")
    elif run.bounds.steps and 0 < run.steps < run.bounds.steps:
        yield Unchecked("steps", f"The program ended after step {run.steps:,} of the {run.bounds.steps:,} asked for.")
    if unused := [run.place_of(site) for each in run.processes if each.stopped for site in each.unused_optimizers]:
        what = "These optimizers took no step. If they train later, raise `--steps`."
        yield Unchecked("optimizers", what, tuple(dict.fromkeys(unused)))
    for incident in run.incidents_of("exited"):
        if later := tuple(
            Place(number, str(run.program.path or ""))
            for number, _ in (run.program.cells or ())[incident.site.place.cell :]
        ):
            yield Unchecked(
                "later cells", "An earlier cell ended the program, so these cells did not run.", places=later
            )
    if cells := run.program.left_out:
        what = "These cells failed in the notebook, so they were skipped."
        if run.program.lacks_device_code:
            what = "A cell with device code failed in the notebook. Mend it and run it again, or delete it. Skipped:"
        yield Unchecked("cells", what, cells, needed=run.program.lacks_device_code)
    if not run.failed and any(not each.finished and each.pid in run.outcome.outlived for each in run.tallies):
        yield Unchecked("killed", _OUTLIVED, needed=True)
    if run.coverage.uncalled and not run.failed:
        yield Unchecked("functions", "These functions have device code, and never ran.", run.coverage.uncalled)
    if never := tuple(dict.fromkeys(each.place for each in unreached_lines(run, scan))):
        yield Unchecked("lines", "These lines have CUDA code, and never ran.", places=never)
    if unread := tuple(each.place for each in scan if each.rule == UNREADABLE and each.file in run.coverage.files):
        yield Unchecked("files", "The scan could not read these files. `npu-notebook scan` says why.", places=unread)
    if emulated and (unknown := _without_a_source(run)):
        what = "No source says which dtypes and shapes the chip accepts for these operators."
        yield Unchecked("operators", what, operators=unknown)
    yield from not_compiled(run)
    for each in run.two_ranks:
        yield Unchecked("ranks", about_two_ranks(each), needed=bool(each.why_not) and not each.all_ran)
    if run.steps == 1:
        may_not_fit = any(each.next_peak > each.capacity for each in run.memory.usages)
        what = "The second step did not run. " + ("It may not fit." if may_not_fit else "The peak usually comes there.")
        yield Unchecked("memory", what, needed=may_not_fit)
    if shapes_only:
        guessed = tuple(dict.fromkeys(run.place_of(guess) for guess in run.memory.guesses))
        what = "Large tensors had no values, so the program may behave differently with real values."
        yield Unchecked("values", what, places=guessed)
    yield Unchecked("always", _ALWAYS)


def refused_writes(paths: Sequence[str]) -> Iterator[Unchecked]:
    if paths:
        places = tuple(Place(file=path) for path in dict.fromkeys(paths))
        yield Unchecked("writes", about_refused(paths), places=places, needed=True)


def _without_a_source(run: Run) -> tuple[str, ...]:
    """Those that the user's own line names. No user can act on the parts of a layer, of backward or of an optimizer."""
    described = (limits.swept() - limits.undescribed()) | {name for each in CONDITIONS for name in each.operators}
    rows = (row for row in run.rows if row.placement == "npu" and row.computes and not (row.backward or row.library))
    ran = {row.op for row in rows if re.search(rf"\b{short_name(row.op).strip('_')}_?\(", row.source)}
    return tuple(sorted(name for name in ran if name.removeprefix("aten::") not in described))
