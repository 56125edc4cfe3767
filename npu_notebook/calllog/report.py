"""The versioned JSON report of the calls, which can be opened again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npu_notebook import reports
from npu_notebook.calllog.log import COLUMNS, Call, Step
from npu_notebook.catalog.rules.rule import STATUSES
from npu_notebook.files import read_report

_TYPES: dict[str, Any] = dict.fromkeys(COLUMNS, str) | {
    "cell": int | None,
    "rank": int | None,
    "line": int,
    "count": int,
}


@dataclass(frozen=True)
class CallReport:
    calls: list[Call]
    emulated: bool
    dropped: int
    """How many calls got no row, because the log was full."""

    @classmethod
    def merged(cls, parts: Sequence[CallReport]) -> CallReport:
        calls = [call for part in parts for call in part.calls]
        return cls(calls, any(part.emulated for part in parts), sum(part.dropped for part in parts))

    @classmethod
    def from_json(cls, text: str | bytes, name: object = "This") -> CallReport:
        with reports.reading("call", text, name) as fields:
            calls = [_to_call(row) for row in _checked(fields["calls"], list)]
            return cls(calls, _checked(fields["emulated"], bool), _checked(fields["dropped"], int))

    def to_json(self) -> str:
        rows = [{name: getattr(call, name) for name in (*COLUMNS, "context", "stack")} for call in self.calls]
        return reports.to_json("call", self.emulated, dropped=self.dropped, calls=rows)


def load_report(path: str | os.PathLike[str]) -> CallReport:
    return CallReport.from_json(read_report(path), path)


def _to_call(row: dict[str, Any]) -> Call:
    fields = {name: _checked(row[name], kind) for name, kind in _TYPES.items()}
    if fields["status"] not in STATUSES:
        raise ValueError(f"{fields['status']!r:.40} is not a status")
    context = tuple((_checked(number, int), _checked(code, str)) for number, code in row.get("context", ()))
    stack = tuple(Step(*map(_checked, step, (str, int, str, str))) for step in row.get("stack", ()))
    return Call(**fields, context=context, stack=stack)


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} has the wrong type")
    return value
