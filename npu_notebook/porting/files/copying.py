"""Plans the copies of `--out`, so that they replace nothing without keeping it."""

import filecmp
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from npu_notebook.errors import InputError
from npu_notebook.porting.files.walking import KEPT_FOLDER, OUTPUT_MARK, Listing
from npu_notebook.porting.files.writing import Write

_MARK_TEXT = b"npu-notebook port wrote this folder. While this file is here, scans of the folders above leave it out.\n"


def common_root(paths: Sequence[Path]) -> str:
    return os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in paths])


def names_one_file(paths: Sequence[Path], out: Path) -> bool:
    """Whether `out` is the name of the one file's copy, as in `port a.ipynb --out b.ipynb`."""
    return len(paths) == 1 and paths[0].is_file() and out.suffix == paths[0].suffix != "" and not out.is_dir()


def copies(paths: Sequence[Path], listing: Listing, edited: Mapping[str, bytes], out: Path) -> Iterator[Write]:
    root = common_root(paths)
    left_out = os.path.join(os.path.abspath(out), "") if _lies_inside(out, paths) else "\0"
    files = [path for path in listing.files if not os.path.abspath(path).startswith(left_out)]
    links = [path for path in listing.links if not os.path.abspath(path).startswith(left_out)]
    sources = {*map(os.path.realpath, files), *map(_itself, (*files, *links))}
    copied = {os.path.abspath(each) for path in (*files, *links) for each in (path, *path.parents)}
    for path in (*files, *links):
        target = out if names_one_file(paths, out) else out / os.path.relpath(path, root)
        if _itself(target) in sources:
            raise InputError(f"--out would replace {path} itself. Choose another folder, or use --write.")
    for path in filter(Path.is_file, files):
        target = out if names_one_file(paths, out) else out / os.path.relpath(path, root)
        yield Write(target, Path(os.path.realpath(path)), edited.get(str(path)))
    for path in links:
        target, text = out / os.path.relpath(path, root), os.readlink(path)
        pointed = os.path.abspath(path.parent / text)
        if not os.path.isabs(text) and not (pointed in copied and Path(pointed).is_relative_to(root)):
            text = os.path.relpath(os.path.realpath(path), os.path.realpath(target.parent))
        yield Write(target, None, link=text)


def mark(paths: Sequence[Path], out: Path) -> list[Write]:
    """For a new folder inside the project, which the next scan would otherwise take for a part of it."""
    is_new = not os.path.lexists(out) and not names_one_file(paths, out)
    return [Write(out / OUTPUT_MARK, None, _MARK_TEXT)] if is_new and _lies_inside(out, paths) else []


def backups(writes: Sequence[Write], folder: Path) -> list[Write]:
    """A copy of each file that would be replaced by other content, in a new numbered folder."""
    replaced = [write.target for write in writes if os.path.lexists(write.target) and not _changes_nothing(write)]
    for target in replaced:
        if target.is_dir() and not target.is_symlink():
            raise InputError(
                f"{target} is a folder, but a file must be written there. No file was written. Choose another --out."
            )
    places = (folder / KEPT_FOLDER / str(number) for number in itertools.count(1))
    place = next(each for each in places if not os.path.lexists(each))
    return [Write(place / os.path.relpath(target, folder), target) for target in replaced]


def _changes_nothing(write: Write) -> bool:
    target = write.target
    if target.is_symlink() or not target.is_file() or write.link is not None:
        return target.is_symlink() and os.readlink(target) == write.link
    try:
        if write.data is None:
            return write.model is not None and filecmp.cmp(write.model, target, shallow=False)
        return target.stat().st_size == len(write.data) and target.read_bytes() == write.data
    except OSError:
        return False


def _lies_inside(out: Path, paths: Sequence[Path]) -> bool:
    return any(path.resolve() in out.resolve().parents for path in paths)


def _itself(path: Path) -> str:
    """Its real place, without following it if it is a link."""
    return os.path.join(os.path.realpath(path.parent), path.name)
