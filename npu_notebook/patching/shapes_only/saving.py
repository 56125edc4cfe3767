"""Values that were never computed do not reach a file that stays, where a later run would take them for results."""

import builtins
import errno
import functools
import io
import os
import pickle
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from npu_notebook.backends.emulator import shapes
from npu_notebook.catalog.shapes_only import SAVERS
from npu_notebook.handover import WRITABLE_VARIABLE, is_thrown_away
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.patching.shapes_only import files, reading
from npu_notebook.patching.shapes_only.wrapping import Function, guard, guard_when_imported, log, name_of
from npu_notebook.state import is_shapes_only

_MAX_THROWN_AWAY = 256 << 20
"""In a throwaway view, up to this many bytes of placeholders are saved, so that the program can read them back."""
_WHY_MISSING = "No such file, because a run with shapes only saves no weights. Leave out the step that reads it"

_not_written: set[str] = set()


def install(journal: Journal) -> None:
    def guard_safetensors(module: ModuleType) -> None:
        guard(journal, module, "save_file", _save_file)
        guard(journal, module, "save", _save_to_bytes)

    def guard_numpy(module: ModuleType) -> None:
        for name in ("save", "savez", "savez_compressed"):
            guard(journal, module, name, _save_arrays)

    guard(journal, torch, "save", _torch_save)
    when_imported(journal, "safetensors.torch", guard_safetensors)
    when_imported(journal, "numpy", guard_numpy)
    if not is_thrown_away() or os.environ.get(WRITABLE_VARIABLE):
        for module, paths in SAVERS.items():
            for path in paths:
                guard_when_imported(
                    journal, module, path, functools.partial(_skip_checkpoint, f"{module.partition('.')[0]}: {path}")
                )


def follow_what_was_not_saved(journal: Journal) -> None:
    """The program may go on to move that file into place, to remove it, or to read it."""
    _not_written.clear()
    guard(journal, builtins, "open", _open)
    for owner, name in (
        (os, "rename"),
        (os, "replace"),
        (os, "remove"),
        (os, "unlink"),
        (shutil, "copy"),
        (shutil, "copy2"),
        (shutil, "copyfile"),
    ):
        guard(journal, owner, name, _move_or_remove)


def _not_saved(api: str, target: Any) -> None:
    log(api, "not saved", name := name_of(target))
    if name:
        _not_written.add(os.path.abspath(name))
        # An empty file would pass for a checkpoint. A temporary file has another type, and removes itself.
        is_open = isinstance(target, io.BufferedWriter | io.BufferedRandom | io.FileIO)
        if is_open and os.path.isfile(name) and not (target.tell() or os.path.getsize(name)):
            os.remove(name)


def _move_or_remove(original: Function, *args: Any, **kwargs: Any) -> Any:
    source, target = (*map(name_of, args), "", "")[:2]
    if not source or os.path.abspath(source) not in _not_written or os.path.lexists(source):
        return original(*args, **kwargs)
    if target:
        _not_written.add(os.path.abspath(Path(target, Path(source).name) if os.path.isdir(target) else target))
    return target or None


def _open(original: Function, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(*args, **kwargs)
    except FileNotFoundError as error:
        path = Path(name_of(error.filename)).absolute()
        if any(str(each) in _not_written for each in (path, *path.parents)):
            raise FileNotFoundError(errno.ENOENT, _WHY_MISSING, error.filename) from None
        raise


class _Search(pickle.Pickler):
    """Reaches every tensor that saving would, and no further."""

    unknown_bytes = 0

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, torch.Tensor | torch.UntypedStorage | torch.TypedStorage):
            self.unknown_bytes += shapes.unknown_bytes(value)
            return 0
        if _is_unknown_array(value):
            self.unknown_bytes += value.nbytes
        return 0 if isinstance(value, type | FunctionType) else None  # not every pickler can save a local one


def _is_unknown_array(value: Any) -> bool:
    """An array from `Tensor.numpy`, and each view of it, leads back to its tensor."""
    numpy = sys.modules.get("numpy")
    while numpy and isinstance(value, numpy.ndarray):
        value = value.base
    return isinstance(value, torch.Tensor) and shapes.is_unknown(value)


def _may_be_saved(value: Any, target: Any = None) -> bool:
    search = _Search(io.BytesIO())
    search.dump(value)
    return search.unknown_bytes <= (_MAX_THROWN_AWAY if is_thrown_away(name_of(target)) else 0)


def _torch_save(original: Function, obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
    if files.is_kept(f):
        log("torch.save", "file kept", name_of(f))
    elif _may_be_saved(obj, f):
        with shapes.computing():
            original(obj, f, *args, **kwargs)
    elif name_of(f) and is_thrown_away(name_of(f)):
        with torch.serialization.skip_data():  # the tensors become holes in the file, which take no space
            original(obj, f, *args, **kwargs)
    else:
        _not_saved("torch.save", f)


def _save_file(original: Function, tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
    if _may_be_saved(tensors, filename):
        with shapes.computing():
            original(tensors, filename, *args, **kwargs)
    else:
        _not_saved("safetensors.torch.save_file", filename)


def _save_to_bytes(original: Function, tensors: Any, *args: Any, **kwargs: Any) -> bytes:
    if _may_be_saved(tensors):
        with shapes.computing():
            return original(tensors, *args, **kwargs)
    _not_saved("safetensors.torch.save", None)
    return b""


def _save_arrays(original: Function, file: Any, *args: Any, **kwargs: Any) -> None:
    may_be_copies = name_of(file) and is_shapes_only() and reading.has_made_up_arrays()
    is_made_up = may_be_copies or any(map(_is_unknown_array, tree_leaves((args, kwargs))))
    if not is_made_up or is_thrown_away(name_of(file)):
        return original(file, *args, **kwargs)
    suffix = ".npy" if original.__name__ == "save" else ".npz"
    if isinstance(file, str | os.PathLike):
        file = name_of(file).removesuffix(suffix) + suffix
    return _not_saved(f"numpy.{original.__name__}", file)


def _skip_checkpoint(api: str, original: Function, *args: Any, **kwargs: Any) -> Any:
    if not (is_shapes_only() or any(map(_has_unknown_weights, (*args, *kwargs.values())))):
        return original(*args, **kwargs)
    targets = [value for value in (*args, *kwargs.values()) if isinstance(value, str | os.PathLike | io.IOBase)]
    for target in targets or [""]:
        _not_saved(api, target)
    return None


def _has_unknown_weights(value: Any, depth: int = 3) -> bool:
    """Of a model or a state dict, or of a trainer or a pipeline that holds one."""
    if isinstance(value, torch.nn.Module):
        return any(map(shapes.is_unknown, value.parameters()))
    if isinstance(value, torch.Tensor) or depth == 0:
        return shapes.is_unknown(value)
    inside = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    parts = value if isinstance(value, list | tuple) else list(inside.values())
    return any(_has_unknown_weights(part, depth - 1) for part in parts)
