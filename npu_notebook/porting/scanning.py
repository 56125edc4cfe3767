"""Analyses the files of a project, or the cells that a kernel has run."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npu_notebook.calllog.log import call_log
from npu_notebook.catalog.chips import chip_named
from npu_notebook.errors import InputError
from npu_notebook.porting.analysis import Analysis, Job, analyse, analyse_files
from npu_notebook.porting.files.documents import MAX_CODE_BYTES, MIB
from npu_notebook.porting.files.kernel import cells_run
from npu_notebook.porting.files.kinds import kind_of
from npu_notebook.porting.files.walking import Listing, list_files
from npu_notebook.porting.findings import FROM_OUTSIDE, SUBSTITUTES_FOLDER, ScanFinding, to_frame, unreadable
from npu_notebook.porting.grouping import MAX_GROUP_BYTES, group_files
from npu_notebook.porting.logged_calls import calls_not_fixed
from npu_notebook.porting.program import STYLES, Options
from npu_notebook.porting.rewrites.workarounds import helped_in
from npu_notebook.porting.workers import map_on_cores
from npu_notebook.settings import Settings
from npu_notebook.state import state

if TYPE_CHECKING:
    import pandas

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
Progress = Callable[[int, int], None]
"""Given how many files are done, and how many there are."""
_CUT = (
    f"The files that depend on each other have more than {MAX_GROUP_BYTES // MIB} MiB of code, so they were read in "
    "parts. A new part starts at this file. The scan does not follow a device's name from one part to another."
)


def scan(
    path: Paths = None,
    *more: str | os.PathLike[str],
    chip: str | None = None,
    calls: Iterable[Any] | None = None,
    progress: Progress | None = None,
) -> pandas.DataFrame:
    """Find the CUDA code in files and folders, without running it.

    Args:
        path: A file, a folder, or a list of them. By default, the cells run so far.
        *more: More files and folders.
        chip: Report the limits of this chip. By default, the chip in use.
        calls: The rows of a call log. Calls that a port would not fix are reported too. By default, the current log.
        progress: A function that is called with the number of finished files and the total number.

    Returns:
        A DataFrame with one row for each finding.
    """
    return to_frame(*findings_in(as_paths(path, more), chip, calls, progress))


def findings_in(
    paths: list[Path], chip: str | None, calls: Iterable[Any] | None, progress: Progress | None
) -> tuple[list[ScanFinding], Mapping[str, int]]:
    """With the number of files of each kind that were not read."""
    analyses, listing, _ = analyse_all(paths, options_for(chip), calls, progress)
    return [finding for analysis in analyses for finding in analysis.findings], listing.not_read


def as_paths(path: Paths, more: Sequence[str | os.PathLike[str]]) -> list[Path]:
    given = [path] if isinstance(path, str | os.PathLike) else list(path or ())
    if not all(isinstance(each, str | os.PathLike) and os.fspath(each) for each in (*given, *more)):
        raise InputError("Give the paths of files or folders, or none for the cells run so far.")
    return [Path(each).expanduser() for each in (*given, *more)]


def options_for(chip: str | None, style: str = "ascend", float32: bool | None = None) -> Options:
    if style not in STYLES:
        raise InputError(f"There is no style {style!r}. Choose one of: {', '.join(STYLES)}.")
    settings = state.backend.settings if state.backend else Settings()
    return Options(chip_named(chip or settings.chip), style, float32=settings.float32 if float32 is None else float32)


def analyse_all(
    paths: list[Path],
    options: Options,
    calls: Iterable[Any] | None,
    progress: Progress | None,
    for_port: bool = False,
    without: Path | None = None,
) -> tuple[list[Analysis], Listing, Options]:
    calls = call_log().rows() if calls is None else list(calls)
    listing, helped = list_files(paths, without), helped_in(calls)
    options = replace(options, helped=helped, float32=options.float32 or any(each.in_float32 for each in helped))
    job = Job(options, for_port, with_lines=bool(calls))
    if paths:
        for path in paths:
            if not (path.is_dir() or kind_of(path)):
                raise InputError(
                    f"{path} is not Python, a notebook, CUDA source, a launcher, settings or requirements."
                )
        analyses = _analyse_files(listing, job, progress)
        analyses += [Analysis(str(path), [unreadable(str(path), why)]) for path, why in listing.unreadable.items()]
    else:
        analyses = [Analysis("")]
        analyse([cells_run()], {"": analyses[0]}, job)
    _add_calls_not_fixed(analyses, calls)
    return analyses, listing, options


def _analyse_files(listing: Listing, job: Job, progress: Progress | None) -> list[Analysis]:
    kinds = {}
    for path in listing.files:
        if not (kind := kind_of(path)):
            listing.not_read[path.suffix.lower() or "no suffix"] += 1
        elif SUBSTITUTES_FOLDER not in path.parts:
            kinds[path] = kind
    grouped = group_files(kinds)
    listing.not_read.update(f"{path.suffix} over {MAX_CODE_BYTES // MIB} MiB" for path in grouped.too_large)
    listing.not_read.update("links" for _ in listing.links)
    work = functools.partial(analyse_files, job=replace(job, given=frozenset(grouped.given)))
    done, total = {}, sum(map(len, grouped.groups))
    for analyses in map_on_cores(work, grouped.groups):
        for analysis in analyses:
            done[analysis.name] = analysis
            if progress:
                progress(len(done), total)
    for name in map(str, grouped.cut):
        done[name].findings.insert(0, ScanFinding(name, None, None, "", "project-too-large", "approximate", note=_CUT))
    return [done[name] for name in map(str, kinds) if name in done]


def _add_calls_not_fixed(analyses: list[Analysis], calls: list[Any]) -> None:
    by_name = {analysis.name: analysis for analysis in analyses}
    for finding in list(calls_not_fixed(calls, {name: each.lines for name, each in by_name.items()})):
        analysis = by_name.get(finding.file, analyses[0])
        others = [each for each in analysis.findings if (each.rule, each.position) != (FROM_OUTSIDE, finding.position)]
        analysis.findings = [*others, finding]
