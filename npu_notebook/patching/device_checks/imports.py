"""Finds the user's own files that a file imports, before it runs."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder, SourceFileLoader

from npu_notebook.calllog.sites import is_native, is_user_file

# Only imports at the start of a line: they are sure to run, so reading those files early is no extra work.
_IMPORT = re.compile(r"\n(?:from +([\w.]+) +)?import +(\([^)]*\)|[^#;\n]*)")
_NAME = re.compile(r"([\w.]+)(?: +as +\w+)?")


def imported_names(source: bytes) -> list[str]:
    """Dotted names that may be modules. `from .a import b` gives `.a.b`."""
    names = []
    for module, members in _IMPORT.findall("\n" + source.decode(errors="replace")):
        prefix = module if module.endswith(".") or not module else f"{module}."
        names += [prefix + name for name in _NAME.findall(members)] or [module]
    return [name for name in names if name.partition(".")[0] not in sys.stdlib_module_names]


def user_files(names: Iterable[str], importer: str) -> list[str]:
    """The files of these modules and of their packages. Nothing is imported."""
    found: dict[str, None] = {}
    for name in names:
        parts = name.lstrip(".")
        folder = importer
        for _ in range(len(name) - len(parts)):
            folder = os.path.dirname(folder)
        if parts != name:
            found.update(dict.fromkeys(_files(parts, (folder,))))
        elif not is_native(name.partition(".")[0]):
            found.update(dict.fromkeys(_files(parts, tuple(sys.path))))
    return list(found)


def _files(name: str, folders: tuple[str, ...]) -> Iterator[str]:
    for part in name.split("."):
        file, folders = _find(part, folders)
        if file:
            yield file


@functools.lru_cache(maxsize=4096)
def _find(name: str, folders: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """A user module's file, and the folders of its submodules."""
    spec = PathFinder.find_spec(name, folders) if name and folders else None
    if spec is None:
        return None, ()
    if spec.origin is None:  # a folder with no __init__.py, whose own list of folders would follow `sys.path`
        return None, tuple(path for folder in folders if os.path.isdir(path := os.path.join(folder, name)))
    if type(spec.loader) is not SourceFileLoader or not is_user_file(spec.origin):
        return None, ()
    return spec.origin, tuple(spec.submodule_search_locations or ())
