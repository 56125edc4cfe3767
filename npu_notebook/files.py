"""Decodes a text file, and writes one so that an interrupt or a full disk leaves the old one as it was."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from npu_notebook.errors import InputError

MAX_REPORT_BYTES = 1 << 30
# With every encoding to choose from, a short file is often taken for one that also garbles its ASCII.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "latin_1"]


def decode_text(data: bytes) -> str:
    """The text of a file that does not name its encoding."""
    return str(_best_match(data))


def encoding_of(data: bytes) -> str:
    """The encoding that `decode_text` reads, for a caller that must write the file back."""
    return getattr(_best_match(data), "encoding", "latin_1")


def _best_match(data: bytes) -> object:
    from charset_normalizer import from_bytes

    return from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf")).best()


def read_report(path: str | os.PathLike[str]) -> bytes:
    path = Path(path).expanduser()
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size > MAX_REPORT_BYTES):
            raise InputError(
                f"{path} is not a file of at most {MAX_REPORT_BYTES >> 30} GiB. Give the report's own path."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file, or the one that a link points to, keeping its permissions. Raises OSError."""
    path = Path(os.path.realpath(path))
    with drafted(path, data, model=path if path.exists() else None) as draft:
        draft.replace(path)


@contextlib.contextmanager
def drafted(target: Path, data: bytes | None, model: Path | None) -> Iterator[Path]:
    """A complete file on disk beside `target`, for the caller to move over it. If it is not moved, it is removed.

    It takes the permissions of `model`. With no `data` it is a copy of `model`, and a link stays a link.
    """
    draft = target.with_name(f".npu-{uuid.uuid4().hex}.tmp")
    try:
        if data is None and model:
            shutil.copy2(model, draft, follow_symlinks=False)
        else:
            # Private until it has its model's permissions, in case those are strict.
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if model else 0o666)
            with open(descriptor, "wb") as file:
                file.write(data or b"")
                file.flush()
                os.fsync(descriptor)
            if model == target:
                owner = target.stat()
                with contextlib.suppress(PermissionError):  # only root may give a file away
                    os.chown(draft, owner.st_uid, owner.st_gid)
            if model:
                shutil.copymode(model, draft)
        yield draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
