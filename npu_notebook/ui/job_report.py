"""One report for all the ranks of a job that name the same file."""

import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from npu_notebook.errors import InputError
from npu_notebook.files import write_atomically
from npu_notebook.reports import AnyResult
from npu_notebook.ui import formats
from npu_notebook.ui.view import View

_JOB = ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


def save_for_job(result: AnyResult, view_of: Callable[[AnyResult], View], path: str) -> Path:
    """Each rank leaves its result in a folder beside the file, and rewrites the file from all that are there."""
    rank, ranks = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if not (rank.isdecimal() and ranks.isdecimal() and int(ranks) > 1):
        return formats.save(view_of(result), path)
    from filelock import FileLock

    job = zlib.crc32(repr([os.environ.get(name) for name in _JOB]).encode())
    folder = Path(path).with_name(f".{Path(path).name}.{job:x}.ranks")
    try:
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "lock"):
            write_atomically(folder / f"{int(rank):06}.json", result.to_json().encode())
            parts = [result.from_json(part.read_bytes()) for part in sorted(folder.glob("*.json"))]
            saved = formats.save(view_of(result.merged(parts)), path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from None
    if len(parts) == int(ranks):
        shutil.rmtree(folder, ignore_errors=True)
    return saved
