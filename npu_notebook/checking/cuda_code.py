"""Findings about CUDA code: from the call log where it ran, and from the scan where it did not."""

import re
from collections.abc import Iterator, Sequence

from npu_notebook.catalog.ignore_mark import IGNORE_MARK, has_ignore_mark
from npu_notebook.catalog.rules import MAY_FAIL_ON_A_CHIP
from npu_notebook.checking.crashes import lines_up_to
from npu_notebook.checking.result import Finding, Topic
from npu_notebook.checking.run import Run
from npu_notebook.places import Place
from npu_notebook.porting.findings import UNREADABLE, ScanFinding

_MAY_RUN_LATER = "`--steps` ended the training before this line could run, and it cannot run on Ascend"
_IF_NEVER = f"If the job never gets here, end the line with `{IGNORE_MARK}`."
_AT_A_LATER_STEP = re.compile(r"\s*(?:el)?if\b.*(?:%|step|epoch|iter)", re.IGNORECASE)


def is_python(scanned: ScanFinding) -> bool:
    return scanned.cell is not None or scanned.file.lower().endswith(".py")


def of_calls(run: Run, scan: Sequence[ScanFinding]) -> Iterator[Finding]:
    optional = {(each.place, each.rule) for each in scan if each.status == "approximate"}
    for call in run.calls:
        place, is_import = run.place_of(call), call.api.startswith("import ")
        if "::" in call.api or (is_import and (place, call.api) in optional):
            continue
        if call.status == "unsupported":
            what = f"{call.before} needs CUDA." if is_import else f"Ascend has no equivalent of {call.api}."
            yield Finding("blocker", "package" if is_import else "run", place, call.source, what, call.note, call.count)
        elif (
            call.status == "approximate"
            and call.api.startswith(MAY_FAIL_ON_A_CHIP)
            and not has_ignore_mark(call.source)
        ):
            what = f"{call.api} does not do exactly the same as on CUDA."
            yield Finding("note", "run", place, call.source, what, call.note, call.count)


def of_scan(run: Run, scan: Sequence[ScanFinding]) -> Iterator[Finding]:
    """Lines that cannot run on Ascend and did not run, in the files that were loaded."""
    logged = {run.place_of(call) for call in run.calls if call.status == "unsupported"}
    logged |= {run.place_of(row) for row in run.rows if row.placement == "refused"}
    for each in unreached_lines(run, scan) if not run.failed else ():
        if (each.action, each.status) != ("review", "unsupported") or each.place in logged:
            continue
        name = f"`{each.before}`" if each.before else each.rule
        topic: Topic = "package" if each.rule.startswith(("import ", "pip ")) else "port"
        if run.forced or (run.stopped and _waits_for_a_later_step(run, each.place)):
            yield Finding(
                "blocker", topic, each.place, each.source, f"{_MAY_RUN_LATER}: {name}.", f"{each.note} {_IF_NEVER}"
            )
        else:
            what = f"This line never ran. If it runs, it blocks the job: {name}."
            yield Finding("note", topic, each.place, each.source, what, each.note)


def unreached_lines(run: Run, scan: Sequence[ScanFinding]) -> list[ScanFinding]:
    code = (each for each in scan if is_python(each) and each.line and each.rule != UNREADABLE)
    on_ranks = (number for number, text in run.program.cells or () if "%%npu_distributed" in text)  # which do not tell
    skipped = {*on_ranks, *(place.cell for place in run.program.left_out)}
    loaded = (each for each in code if each.file in run.coverage.files and each.cell not in skipped)
    return [each for each in loaded if each.place not in run.coverage.lines and not each.source.startswith(("%", "!"))]


def left_for_review(run: Run, scan: Sequence[ScanFinding]) -> Iterator[Finding]:
    """Lines that ran, and that a port does not change. They matter only where the port behaves differently."""
    for each in scan:
        if each.action == "review" and (each.place in run.coverage.lines or each.file == str(run.program.path)):
            what = f"A port leaves {f'`{each.before}`' if each.before else each.rule} as it is."
            yield Finding("note", "port", each.place, each.source, what, each.note)


def _waits_for_a_later_step(run: Run, place: Place) -> bool:
    """Whether the line stands under a condition such as `if step % 1000 == 0`."""
    depth = 1 << 16
    for line in reversed(lines_up_to(run, place)):
        if line.strip() and (indent := len(line) - len(line.lstrip())) < depth:
            depth = indent
            if _AT_A_LATER_STEP.match(line):
                return True
    return False
