"""Lists the files under the given paths as git would: tracked files and those not ignored, without following links."""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from npu_notebook.errors import InputError

MAX_FOLDER_DEPTH = 100
OUTPUT_MARK = ".npu-ported"
"""A file that marks a folder as the output of an earlier port."""
KEPT_FOLDER = ".npu-replaced"
"""Where a port keeps the files that it replaces."""
_NEVER_THE_USERS = {
    KEPT_FOLDER,
    OUTPUT_MARK,
    ".git",
    ".hg",
    ".svn",
    ".ipynb_checkpoints",
    "__pycache__",
    "node_modules",
    "site-packages",
}
_Ignores = tuple[tuple[str, GitIgnoreSpec], ...]
"""Each ignore file's patterns, after the absolute path of the folder that they apply to; outermost first."""


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    ignored: list[Path] = field(default_factory=list)
    not_read: Counter[str] = field(default_factory=Counter)
    """How many files of each kind were not scanned."""
    tracked: dict[str, set[str]] = field(default_factory=dict, repr=False)
    """For each repository that was asked, the files that git tracks and their folders."""


def list_files(paths: Sequence[Path], without: Path | None = None) -> Listing:
    """Every file once, in a fixed order. A path that is named is listed even if it is ignored or a link."""
    listing = Listing()
    skipped = os.path.realpath(without) if without else None
    for path in paths:
        if os.path.isdir(path):
            real = os.path.realpath(path)
            _walk(path, real, _inherited(Path(real), listing), skipped, listing, depth=0)
        elif os.path.lexists(path):
            listing.files.append(path)
        else:
            raise InputError(f"There is no file or folder {str(path)!r}.")
    if len(paths) > 1:
        first = {os.path.realpath(file): file for file in reversed(listing.files)}
        listing.files = list(dict.fromkeys(first[os.path.realpath(file)] for file in listing.files))
    return listing


def _walk(
    folder: Path,
    real: str,
    ignores: _Ignores,
    skipped: str | None,
    listing: Listing,
    depth: int,
    is_ignored: bool = False,
) -> None:
    if depth > MAX_FOLDER_DEPTH:
        listing.unreadable[folder] = (
            f"It is nested deeper than the limit of {MAX_FOLDER_DEPTH} folders. Scan it by itself."
        )
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        listing.unreadable[folder] = f"It cannot be read: {error.strerror}."
        return
    ignores += tuple(_patterns(real, ".gitignore", listing))
    for entry in entries:
        path, absolute = folder / entry.name, os.path.join(real, entry.name)
        is_folder = entry.is_dir(follow_symlinks=False)
        as_git_spells_it = f"{absolute}/" if is_folder else absolute
        if entry.name in _NEVER_THE_USERS or absolute == skipped:
            continue
        ignored = is_ignored or _ignored(as_git_spells_it, ignores)
        if ignored and not _is_tracked(absolute, listing):
            listing.not_read["ignored by git"] += 1
            listing.ignored.append(path)
            continue
        if entry.is_symlink():
            listing.links.append(path)
        elif not is_folder:
            listing.files.append(path)
        elif not any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta", OUTPUT_MARK)):
            _walk(path, absolute, ignores, skipped, listing, depth + 1, ignored)


def _is_tracked(path: str, listing: Listing) -> bool:
    top = next((str(above) for above in Path(path).parents if os.path.exists(above / ".git")), None)
    if top is None:
        return False
    if top not in listing.tracked:
        # A repository's own settings could name a program to run as its file monitor.
        command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
        try:
            listed = subprocess.run(command, cwd=top, capture_output=True, check=True, timeout=60).stdout
        except (OSError, subprocess.SubprocessError):  # every ignored file is then counted as not read
            listed = b""
        files = [Path(top, os.fsdecode(name)) for name in listed.split(b"\0") if name]
        listing.tracked[top] = {str(each) for file in files for each in (file, *file.parents)}
    return path in listing.tracked[top]


def _inherited(folder: Path, listing: Listing) -> _Ignores:
    """What the enclosing repository ignores, unless that is the very folder that the user asked for."""
    top = next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None)
    if top is None:
        return ()
    ignores = tuple(_patterns(str(top), ".git/info/exclude", listing))
    for above in reversed(folder.parents):
        if above.is_relative_to(top):
            ignores += tuple(_patterns(str(above), ".gitignore", listing))
    return () if folder != top and _ignored(f"{folder}/", ignores) else ignores


def _patterns(folder: str, name: str, listing: Listing) -> Iterator[tuple[str, GitIgnoreSpec]]:
    path = Path(folder, name)
    try:
        lines = path.read_text("utf-8-sig", "surrogateescape").splitlines() if path.is_file() else []
    except OSError as error:
        listing.unreadable[path] = f"It cannot be read: {error.strerror}."
        return
    patterns: list[Any] = []
    for number, line in enumerate(lines, 1):
        try:
            patterns += GitIgnoreSpec.from_lines([line]).patterns
        except (ValueError, re.error):
            listing.unreadable.setdefault(
                path, f"Line {number} is not a valid pattern: {line!r}. Correct or remove it."
            )
    if lines:
        yield folder.rstrip("/"), GitIgnoreSpec(patterns)


def _ignored(path: str, ignores: _Ignores) -> bool:
    verdicts = (spec.check_file(path[len(folder) + 1 :]).include for folder, spec in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)
