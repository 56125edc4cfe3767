"""Reads a log as text, a piece at a time."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from npu_notebook.errors import InputError

_PIECE = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "latin_1"]
"""gb18030 contains GBK. latin_1 takes any bytes, so a damaged piece keeps its English."""


def read_file(path: Path) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path.expanduser(), "rb") as stream:
            yield from read_stream(stream)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Give a log file, as plain text or .gz.") from error


def read_stream(stream: IO[Any] | gzip.GzipFile) -> Iterator[str]:
    """Each piece is decoded by itself, because a log can be ASCII for megabytes before its first Chinese word."""
    from charset_normalizer import from_bytes

    byte_order_mark = b""
    while piece := stream.read(_PIECE):
        if isinstance(piece, str):
            yield piece
            continue
        piece = byte_order_mark + _to_end_of_character(piece, stream)
        # The library's scores are made for prose. Colour codes and progress bars mislead them, so they are off.
        text = from_bytes(
            piece,
            cp_isolation=_ENCODINGS,
            steps=1,
            chunk_size=1,
            threshold=float("inf"),
            language_threshold=2,
            preemptive_behaviour=False,
        )[0]
        if text.encoding == "utf_16":
            byte_order_mark = piece[:2]
        yield str(text)


def _to_end_of_character(piece: bytes, stream: IO[Any] | gzip.GzipFile) -> bytes:
    """In each of the encodings, a character ends where an even number of bytes ends with one below 128."""
    while piece[-1] >= 128 and len(piece) < _PIECE + 4096 and (pair := stream.read(2)):
        piece += pair
    return piece
