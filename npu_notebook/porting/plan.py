"""A port: the edits, as a diff or written to disk."""

from __future__ import annotations

import difflib
import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from npu_notebook.catalog import substitutes
from npu_notebook.errors import InputError
from npu_notebook.porting.analysis import Analysis, render
from npu_notebook.porting.edits import apply
from npu_notebook.porting.files import copying, documents, kernel
from npu_notebook.porting.files.walking import Listing
from npu_notebook.porting.files.writing import Write, write_all
from npu_notebook.porting.findings import ScanFinding, to_frame, unreadable
from npu_notebook.porting.parsing.lexing import LINE_END
from npu_notebook.porting.program import Options
from npu_notebook.porting.rewrites import workarounds
from npu_notebook.porting.scanning import Paths, Progress, analyse_all, as_paths, options_for

if TYPE_CHECKING:
    import pandas

_KERNEL_NOTEBOOK = "ported.ipynb"


class Change(NamedTuple):
    """One script, or one cell."""

    file: str
    cell: int | None
    before: str
    after: str


@dataclass(frozen=True, repr=False)
class Port:
    """The result of `port`. `diff` has the edits, `frame` has the findings, and `save` writes the files."""

    paths: tuple[Path, ...]
    analyses: tuple[Analysis, ...]
    listing: Listing = field(compare=False)
    options: Options
    skipped: frozenset[ScanFinding] = frozenset()
    written: tuple[Path, ...] = ()
    kept: tuple[Path, ...] = ()
    """Where the files are now that the written ones replaced."""

    @property
    def findings(self) -> list[ScanFinding]:
        return [finding for analysis in self.analyses for finding in analysis.findings]

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return to_frame(self.findings, self.listing.not_read)

    @functools.cached_property
    def changes(self) -> list[Change]:
        return [
            Change(analysis.name, cell.number, cell.text, apply(cell.text, edits[cell.number]))
            for analysis in self.analyses
            if analysis.document and (edits := analysis.edits(self._accepted(analysis)))
            for cell in analysis.document.cells
            if cell.number in edits
        ]

    @property
    def diff(self) -> str:
        """A unified diff, cell by cell for notebooks."""
        return "".join(line for change in self.changes for line in _unified(change))

    def __repr__(self) -> str:
        return self.diff or "Nothing to change."

    def without(self, skipped: Collection[ScanFinding]) -> Port:
        return replace(self, skipped=frozenset(skipped))

    def save(self, out: str | os.PathLike[str] | None = None) -> Port:
        """Write copies of everything under `out`, or else edit in place."""
        edited, marks = self._edited(), []
        if out is None:
            writes = list(self._in_place(edited))
            folder = root = Path(copying.common_root(self.paths))
        elif not self.paths:
            writes = [self._kernel_notebook(edited[""], Path(out).expanduser())]
            folder, root = writes[0].target.parent, Path.cwd()
        else:
            folder, root = Path(out).expanduser(), Path(copying.common_root(self.paths))
            writes, marks = (
                list(copying.copies(self.paths, self.listing, edited, folder)),
                copying.mark(self.paths, folder),
            )
            folder = folder.parent if copying.names_one_file(self.paths, folder) else folder
        added = self._substitutes(root, folder)
        writes = [write for write in writes if write.target not in added]
        kept = copying.backups([*(writes if out is not None and self.paths else []), *added.values()], folder)
        writes += added.values()
        write_all([*kept, *marks, *writes])
        if not self.paths:
            kernel.log().written[writes[0].target.absolute()] = writes[0].data or b""
        return replace(self, written=tuple(each.target for each in writes), kept=tuple(each.target for each in kept))

    def files(self, beside_cells: Path) -> dict[Path, bytes]:
        """What an edit in place would write, by real path. The cells' substitutes go into `beside_cells`."""
        if self.paths:
            root = Path(copying.common_root(self.paths))
            edited, added = self._edited(), self._substitutes(root, root)
        else:
            edited, added = {}, self._substitutes(Path.cwd(), beside_cells)
        files = edited | {str(target): write.data or b"" for target, write in added.items()}
        return {Path(os.path.realpath(name)): data for name, data in files.items()}

    def _edited(self) -> dict[str, bytes]:
        return {
            analysis.name: render(analysis, accepted).data
            for analysis in self.analyses
            if analysis.document and ((accepted := self._accepted(analysis)) or not self.paths)
        }

    def _accepted(self, analysis: Analysis) -> list[ScanFinding]:
        return [finding for finding in analysis.findings if finding.edits and finding not in self.skipped]

    def _in_place(self, edited: dict[str, bytes]) -> Iterator[Write]:
        if not self.paths:
            raise InputError("The cells run so far are not a file. Give --out a new notebook's name, or give a path.")
        originals = {analysis.name: analysis.document.data for analysis in self.analyses if analysis.document}
        for name, new in edited.items():
            target = Path(os.path.realpath(name))
            try:
                unchanged = documents.read_bytes(target, documents.MAX_NOTEBOOK_BYTES) == originals[name]
            except InputError:
                unchanged = False
            if not unchanged:
                raise InputError(f"{name} has changed since it was read, so no file was written. Port it again.")
            yield Write(target, target, new)

    def _kernel_notebook(self, edited: bytes, out: Path) -> Write:
        target = out if out.suffix == ".ipynb" else out / _KERNEL_NOTEBOOK
        is_ours = target.is_file() and kernel.log().written.get(target.absolute()) == target.read_bytes()
        if os.path.lexists(target) and not is_ours:
            raise InputError(f"{target} exists, and may hold your own work. Choose another name.")
        assert self.analyses[0].document is not None
        return Write(target, None, kernel.saved(self.analyses[0].document, edited))

    def _substitutes(self, root: Path, folder: Path) -> dict[Path, Write]:
        """Their files, at the places under `folder` that the findings name under `root`."""
        findings = [finding for analysis in self.analyses for finding in self._accepted(analysis)]
        files: dict[Path, bytes] = {}
        for place, package in sorted({each for finding in findings for each in finding.substitutes}):
            copy = folder / os.path.relpath(place, root)
            files |= {copy / file: (substitutes.FOLDER / file).read_bytes() for file in substitutes.files_for(package)}
            if package == workarounds.PACKAGE:
                files[copy / package / "used.py"] = workarounds.used_file(
                    findings, self.options, Path(place, package, "used.py")
                )
        return {target: Write(target, None, data) for target, data in files.items()}


def port(
    path: Paths = None,
    *more: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    write: bool = False,
    style: str = "ascend",
    chip: str | None = None,
    calls: Iterable[Any] | None = None,
    progress: Progress | None = None,
    float32: bool | None = None,
) -> Port:
    """Rewrite CUDA code so that it runs on plain torch_npu. Files are written only if you give `out` or `write`.

    Args:
        path: A file, a folder, or a list of them. By default, the cells run so far.
        *more: More files and folders.
        out: The folder for the ported copies. For a single file, or the cells run so far, you can give the copy's name.
        write: If True, edit the files in place.
        style: `ascend` writes code for torch_npu. `portable` writes code that also runs on CUDA.
        chip: Report the limits of this chip. By default, the chip in use.
        calls: The rows of a call log. The port takes along the workarounds that they used, and reports the calls that
            it would not fix. By default, the current log.
        progress: A function that is called with the number of finished files and the total number.
        float32: Whether the port computes float64 in single precision. By default, the current setting.

    Returns:
        A `Port`, with `diff`, `frame`, `written` for the new files, and `kept` for backups of the replaced ones.
    """
    if out is not None and write:
        raise InputError("Give --out for copies or --write to edit in place, not both.")
    paths, folder = as_paths(path, more), None if out is None else Path(out).expanduser()
    options = options_for(chip, style, float32)
    analyses, listing, options = analyse_all(paths, options, calls, progress, for_port=True, without=folder)
    planned = Port(tuple(paths), tuple(map(_checked, analyses)), listing, options)
    return planned.save(folder) if write or folder else planned


def _checked(analysis: Analysis) -> Analysis:
    """A file that cannot be edited safely is reported, and the rest goes on."""
    try:
        if analysis.document:
            render(analysis, analysis.findings)
    except InputError as error:
        manual = [replace(each, edits=(), action="review") if each.edits else each for each in analysis.findings]
        return Analysis(analysis.name, [unreadable(analysis.name, str(error)), *manual])
    return analysis


def _unified(change: Change) -> Iterator[str]:
    label = ", ".join(filter(None, (change.file, change.cell and f"cell {change.cell}")))  # type: ignore[arg-type]
    for line in difflib.unified_diff(lines(change.before), lines(change.after), label, label):
        ending = "\n" if change.cell else "\n\\ No newline at end of file\n"
        yield line if line.endswith(("\n", "\r")) else line + ending


def lines(text: str) -> list[str]:
    """With their ends. `str.splitlines` would also split at a form feed."""
    starts = [0, *(end.end() for end in LINE_END.finditer(text)), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(starts) if start < end]
