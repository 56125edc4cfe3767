"""`torch.load` maps a large file into memory, so that its weights are never read."""

import os
import zipfile
from typing import Any

import torch

from npu_notebook.backends.emulator import shapes
from npu_notebook.journal import Journal
from npu_notebook.patching.shapes_only.wrapping import Function, guard, name_of
from npu_notebook.state import is_shapes_only


def install(journal: Journal) -> None:
    guard(journal, torch, "load", _load)
    # torch asks each entry of this list, in order, to place a storage.
    journal.insert(torch.serialization._package_registry, 0, (0, lambda storage: None, _leave_unread))


def _load(original: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
    path = name_of(f)
    is_large = is_shapes_only() and os.path.isfile(path) and os.path.getsize(path) > shapes.SMALL_INTEGER_BYTES
    if is_large and not (hasattr(f, "tell") and f.tell()) and zipfile.is_zipfile(path):
        return original(path, *args, **{**kwargs, "mmap": True})
    return original(f, *args, **kwargs)


def _leave_unread(storage: Any, location: Any) -> None:
    """A storage is copied to the device as bytes, which would be taken for integers and read."""
    if str(location) != "cpu" and storage.nbytes() > shapes.SMALL_BYTES:
        shapes.mark_unknown(storage)
