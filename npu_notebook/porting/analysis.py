"""From a group of files to their findings, and from chosen findings to a file's new bytes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npu_notebook.errors import InputError
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.files import documents
from npu_notebook.porting.files.documents import Document
from npu_notebook.porting.files.kinds import kind_of, lists_requirements
from npu_notebook.porting.findings import ScanFinding, excerpt, unreadable
from npu_notebook.porting.logged_calls import Line, lines_of
from npu_notebook.porting.parsing.syntax import Code, parse_cells
from npu_notebook.porting.program import Options, Program, Project
from npu_notebook.porting.rewrites import REWRITES, requirements, workarounds
from npu_notebook.porting.rewrites.header import Header, header_for
from npu_notebook.porting.rewrites.packages import KERNEL

_TOO_DEEP = "Its code is nested deeper than the limit of about 300 levels."
_FAILED = "This cell failed when it ran, so a saved notebook has it as raw text. Later cells may need a part of it."


@dataclass(frozen=True)
class Job:
    """What is wanted of every file."""

    options: Options
    for_port: bool = False
    with_lines: bool = False
    given: frozenset[str] = frozenset()
    """The names of the options and keys in all launchers and settings."""


@dataclass
class Analysis:
    name: str
    findings: list[ScanFinding] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)
    document: Document | None = None
    """Kept only where there is something to edit or to save, and only for `port`."""
    lines: list[Line] = field(default_factory=list)
    """Filled only where there are calls to compare with."""

    def edits(self, accepted: Iterable[ScanFinding]) -> dict[int | None, list[Edit]]:
        """By cell, with the imports that these findings need."""
        accepted = [finding for finding in accepted if finding.edits]
        edits = defaultdict(list)
        for header in self.headers:
            if edit := header.edit({need for each in accepted if each.cell in header.cells for need in each.needs}):
                edits[header.cell].append(edit)
        for finding in accepted:
            edits[finding.cell] += finding.edits
        return dict(edits)


def analyse_files(paths: Sequence[Path], job: Job) -> list[Analysis]:
    """One analysis for each file of a group."""
    analyses = {str(path): Analysis(str(path)) for path in paths}
    read = []
    for path in paths:
        name, kind, findings = str(path), kind_of(path), analyses[str(path)].findings
        try:
            if kind == "kernel":
                findings.append(ScanFinding(name, None, 1, "", "cuda-kernel", "unsupported", path.name, note=KERNEL))
            if lists_requirements(path):
                listed = documents.plain(name, documents.read_bytes(path, documents.MAX_CODE_BYTES), "requirements")
                findings += requirements.in_file(name, listed.cells[0].text.removeprefix("\ufeff"))
            if kind == "python":
                read.append(documents.read(path))
            elif kind not in ("kernel", "requirements", None):
                read.append(documents.plain(name, documents.read_bytes(path, documents.MAX_CODE_BYTES), str(kind)))
        except InputError as error:
            findings.append(unreadable(name, str(error)))
    analyse(read, analyses, job)
    return list(analyses.values())


def analyse(read: Sequence[Document], analyses: dict[str, Analysis], job: Job) -> None:
    """Add the findings of these documents to their analyses."""
    files = [file for document in read for file in _programs(document, analyses[document.name], job)]
    project = Project(files, job.options, job.given)
    for program in project.programs:
        analysis = analyses[program.file]
        try:
            findings = list(_not_ignored(program, (each for rewrite in REWRITES for each in rewrite(program))))
        except RecursionError:
            findings = [unreadable(program.file, _TOO_DEEP)]
        analysis.findings += dict.fromkeys(findings)  # two reviews on one line may be the same
        analysis.headers += filter(None, [header_for(program, findings)] if job.for_port else [])
        analysis.lines += lines_of(program, findings) if job.with_lines else []
    project.release()
    for document in read:
        analysis = analyses[document.name]
        analysis.findings.sort(key=lambda finding: (finding.position, finding.edits[:1]))
        if job.for_port and (not document.name or any(finding.edits for finding in analysis.findings)):
            analysis.document = document


def _programs(document: Document, analysis: Analysis, job: Job) -> Iterator[tuple[str, list[Code], str]]:
    name = document.name
    if document.language != "python":
        note = f"Its kernel's language is {document.language}, so it is not changed."
        analysis.findings.append(ScanFinding(name, None, None, "", "not-python", "ignored", note=note, action="none"))
        return
    codes = parse_cells(document.cells, document.kind == "python")
    analysis.findings += [_unparsed(document, code) for code in codes if code.error]
    if job.for_port:
        analysis.findings += _failed(code for code in codes if code.cell.failed)
    # What %%writefile writes is a module of its own, and no other cell may rely on a cell that failed.
    apart: Collection[Code] = [code for code in codes if code.written_file or (code.cell.failed and job.for_port)]
    for group in ([code for code in codes if code not in apart], *([code] for code in apart)):
        if group:
            yield name, group, document.kind


def _failed(codes: Iterable[Code]) -> Iterator[ScanFinding]:
    for code in codes:
        yield ScanFinding("", code.cell.number, 1, excerpt(code.lines[0]), "failed-cell", "approximate", note=_FAILED)


def _not_ignored(program: Program, findings: Iterable[ScanFinding]) -> Iterator[ScanFinding]:
    codes = {code.cell.number: code for code in program.codes}
    return (
        finding
        for finding in findings
        if finding.rule == workarounds.RULE or finding.line not in codes[finding.cell].ignored_lines
    )


def _unparsed(document: Document, code: Code) -> ScanFinding:
    assert code.error is not None
    line = min(code.error.lineno or 1, len(code.lines))
    reason = f"It does not parse ({code.error.msg}), so it is not changed."
    if not document.is_notebook:
        return unreadable(document.name, reason, line)
    status = "unsupported" if re.search("cuda|nccl", code.text) else "ignored"
    source = excerpt(code.lines[line - 1])
    return ScanFinding(document.name, code.cell.number, line, source, "unparsed", status, note=reason)  # type: ignore[arg-type]


def render(analysis: Analysis, accepted: Sequence[ScanFinding]) -> Document:
    """The edited document. Raises InputError, rather than give code that no longer parses."""
    old = analysis.document
    assert old is not None
    data = old.render(analysis.edits(accepted))
    if old.kind != "python":
        return documents.plain(old.name, data, old.kind)
    new = documents.notebook(old.name, data) if old.is_notebook else documents.script(old.name, data)
    if (errors := _parse_errors(new)) and errors > _parse_errors(old):
        raise InputError("The edited code would not parse, so it is not changed. Port it by hand.")
    return new


def _parse_errors(document: Document) -> int:
    return sum(code.error is not None for code in parse_cells(document.cells))
