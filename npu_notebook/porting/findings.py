"""What a scan finds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from npu_notebook.catalog.rules import Status
from npu_notebook.places import Placed
from npu_notebook.porting.edits import Edit
from npu_notebook.redaction import redact, redacted_start

if TYPE_CHECKING:
    import pandas

COLUMNS = ("file", "cell", "line", "source", "rule", "status", "before", "after", "note", "action")
UNREADABLE = "unreadable"
"""The rule of a file that could not be scanned at all."""
FROM_OUTSIDE = "device-from-outside"
"""The rule of a value that no scanned file gives. A call log can tell what it was."""
SUBSTITUTES_FOLDER = "npu_substitutes"
"""The package that a port writes the substitutes into."""
MAX_SOURCE_CHARACTERS = 400

Action = Literal["rewrite", "review", "none"]
"""`rewrite`: `port` makes the change. `review`: a person must look, even after edits. `none`: it can stay."""
Need = Literal["torch", "torch_npu", "contextlib", "accelerator", "workarounds"]
"""A line that rewritten code relies on, which is added once near the top."""


@dataclass(frozen=True)
class ScanFinding(Placed):
    file: str
    cell: int | None
    line: int | None
    source: str
    rule: str
    status: Status
    before: str = ""
    after: str = ""
    note: str = ""
    action: Action = "review"
    edits: tuple[Edit, ...] = ()
    needs: tuple[Need, ...] = ()
    substitutes: tuple[tuple[str, str], ...] = ()
    """Each folder that needs a copy of a substitute, with the package that it stands for."""
    workarounds: tuple[tuple[str, str], ...] = ()
    """Each operator and dtype that the copy of the workarounds must serve for it."""

    @property
    def position(self) -> tuple[int, int]:
        """Within its file, for sorting."""
        return self.cell or 0, self.line or 0


def unreadable(file: str, reason: str, line: int | None = None) -> ScanFinding:
    return ScanFinding(file, None, line, "", UNREADABLE, "unsupported", note=redact(reason))


def excerpt(line: str) -> str:
    return redacted_start(line.strip(), MAX_SOURCE_CHARACTERS)


def to_frame(findings: Iterable[ScanFinding], not_read: Mapping[str, int]) -> pandas.DataFrame:
    """`attrs["not_read"]` has the number of files of each kind that were not scanned."""
    import operator

    import pandas

    frame = pandas.DataFrame(map(operator.attrgetter(*COLUMNS), findings), columns=list(COLUMNS), dtype=object)
    frame = frame.astype({"cell": "Int64", "line": "Int64"})
    frame.attrs["not_read"] = dict(not_read)
    return frame


def exit_status(findings: Sequence[ScanFinding]) -> int:
    """2 if a file could not be read, else 1 if there is a blocker."""
    if any(finding.rule == UNREADABLE for finding in findings):
        return 2
    return int(any(finding.status == "unsupported" for finding in findings))
