"""Findings about CUDA code: from the call log where it ran, and from the scan where it did not."""

from collections.abc import Iterator, Sequence

from npu_notebook.checking.result import Finding, Severity, Topic
from npu_notebook.checking.running import Run
from npu_notebook.porting.findings import UNREADABLE, ScanFinding

_MAY_RUN_LATER = "The run ended before this line could run, and it cannot run on Ascend"
_IF_NEVER = "If the job never gets here, end the line with `# npu: ignore`."


def is_python(scanned: ScanFinding) -> bool:
    return scanned.cell is not None or scanned.file.lower().endswith(".py")


def of_calls(run: Run, scan: Sequence[ScanFinding]) -> Iterator[Finding]:
    optional = {(each.place, each.rule) for each in scan if each.status == "approximate"}
    for call in run.calls:
        if "::" in call.api:
            continue
        place = run.place_of(call)
        is_import = call.api.startswith("import ")
        severity: Severity = "note"
        if call.status == "unsupported" and is_import and (place, call.api) in optional:
            what = f"{call.before} needs CUDA. It is optional here."
        elif call.status == "unsupported":
            severity = "blocker"
            what = f"{call.before} needs CUDA." if is_import else f"Ascend has no equivalent of {call.api}."
        elif call.status == "approximate":
            what = f"{call.api} does not do exactly the same as on CUDA."
        else:
            continue
        yield Finding(severity, "package" if is_import else "run", place, call.source, what, call.note, call.count)


def of_scan(run: Run, scan: Sequence[ScanFinding]) -> Iterator[Finding]:
    """Code in files that the program never loaded is only listed, as not checked."""
    loaded = {place.file for place in run.lines}
    logged = {run.place_of(call) for call in run.calls if call.status == "unsupported"}
    logged |= {run.place_of(row) for row in run.rows if row.placement == "refused"}
    for each in scan:
        place, name = each.place, f"`{each.before}`" if each.before else each.rule
        if each.action != "review" or each.rule == UNREADABLE or place in logged:
            continue
        if is_python(each) and each.file not in loaded:
            continue
        topic: Topic = "package" if each.rule.startswith(("import ", "pip ", "requirement")) else "port"
        if each.status != "unsupported" or place in run.lines or not is_python(each):
            yield Finding("note", topic, place, each.source, f"A port leaves {name} as it is.", each.note)
        elif run.cut_short:
            what = f"{_MAY_RUN_LATER}: {name}."
            yield Finding("blocker", topic, place, each.source, what, f"{each.note} {_IF_NEVER}")
        else:
            yield Finding(
                "note",
                topic,
                place,
                each.source,
                f"This line never ran. If it runs, it blocks the job: {name}.",
                each.note,
            )
