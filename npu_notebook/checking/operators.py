"""Findings from the profile: operators that the chip refuses, hands to the CPU, or runs slowly."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from npu_notebook.checking.result import Finding, Severity
from npu_notebook.checking.running import Run
from npu_notebook.diagnostics.profile.result import Row
from npu_notebook.places import Place

_NAMED = 3
_WHAT = {
    "cpu_fallback": "{} falls back to the CPU.",
    "no_kernel": "{} has no kernel.",
    "sync": "The host repeatedly waits for the NPU.",
}
_AS_LOGGED = {"refused": "refused", "unverified": "unverified", "host": "cpu_fallback"}


def of_operators(run: Run) -> list[Finding]:
    """One for each line and fix. Blockers are in the order in which they happened, and the rest by count."""
    causes: dict[tuple[Severity, str, Place], tuple[Finding, dict[str, None]]] = {}
    forward: dict[tuple[Severity, str], tuple[Severity, str, Place]] = {}
    for row, repeats in sorted(_problems(run), key=lambda each: bool(each[0].backward)):
        if (finding := _finding(run, row, repeats)) is None:
            continue
        key = (finding.severity, finding.fix, finding.place)
        name = (finding.severity, _forward_name(row))
        if not row.backward:
            forward.setdefault(name, key)
        elif name in forward:  # it is fixed where its forward operator is
            key = forward[name]
        elif row.finding:  # such as float64, which backward takes over from any operator
            key = next((other for other in causes if other[:2] == key[:2]), key)
        first, whats = causes.get(key, (replace(finding, count=0), {}))
        causes[key] = replace(first, count=first.count + finding.count), {**whats, finding.what: None}
    findings = [replace(finding, what=_joined(list(whats))) for finding, whats in causes.values()]
    return sorted(findings, key=lambda finding: 0 if finding.severity == "blocker" else -finding.count)


def _problems(run: Run) -> Iterator[tuple[Row, bool]]:
    """Each row, and whether it repeats within its process. After a single step, anything may be in the loop."""
    one_step = run.steps == 1
    for profile in run.profiles:
        counts: Counter[tuple[Any, ...]] = Counter()
        for row in profile.recorded:
            counts[_key(row)] += row.count
        yield from ((row, one_step or counts[_key(row)] > 1) for row in profile.recorded)
    # The call log also hears other threads, and is complete when a process is killed.
    profiled = {_key(row) for row in run.rows}
    for call in run.calls:
        if "::" in call.api and call.after in _AS_LOGGED:
            row = Row(
                call.cell,
                call.file,
                call.line,
                call.source,
                call.api,
                _AS_LOGGED[call.after],
                call.count,
                note=call.note,
            )
            if _key(row) not in profiled:
                yield row, one_step or call.count > 1


def _forward_name(row: Row) -> str:
    """`huberloss`, both for `aten::huber_loss` and for what runs in `HuberLossBackward0`."""
    node = re.search(r"\((\w+)Backward", row.backward)
    return (node[1] if node else row.op.partition("::")[2].partition(".")[0]).replace("_", "").lower()


def _key(row: Row) -> tuple[Any, ...]:
    return row.cell, row.file, row.line, row.op, row.placement


def _finding(run: Run, row: Row, repeats: bool) -> Finding | None:
    placement, limit = row.placement, row.finding
    if placement in ("npu", "transfer") or (placement == "sync" and not repeats):
        return None
    severity: Severity = "note"
    if placement in ("refused", "no_kernel"):
        severity = "blocker"
    elif placement in ("cpu_fallback", "slow") and repeats:
        severity = "slow"
    if limit:
        what, fix = limit.what, f"{limit.fix} This is based on {limit.rests_on}."
        if limit.effect == "refused" and placement == "cpu_fallback":
            what += " It ran on the host, because of --fallback."
    else:
        what, fix = _WHAT.get(placement, f"{{}} is {placement}.").format(row.op), row.note
    if row.library and placement != "sync":
        what = f"{what.rstrip('.')} (in {row.library})."
    return Finding(severity, "operator", run.place_of(row), row.source, what, fix, row.count)


def _joined(sentences: list[str]) -> str:
    """Of those that differ only in a library's line, the first."""
    by_cause: dict[str, str] = {}
    for sentence in sentences:
        by_cause.setdefault(sentence.partition(" (in ")[0], sentence)
    whats = list(by_cause.values())
    more = [f"This line has {len(whats) - _NAMED} more like these."] if len(whats) > _NAMED else []
    return " ".join([*whats[:_NAMED], *more])
