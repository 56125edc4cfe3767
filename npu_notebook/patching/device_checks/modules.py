"""Loads the user's modules with their checks rewritten."""

import contextlib
import marshal
import os
import sys
import warnings
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType

from npu_notebook.calllog.sites import is_native, is_user_file
from npu_notebook.import_hooks import Find
from npu_notebook.patching.device_checks import installed, instrumenting, module_cache, sources
from npu_notebook.patching.device_checks.compiling import compile_user_code
from npu_notebook.patching.device_checks.imports import imported_names, user_files
from npu_notebook.patching.device_checks.module_cache import Entry
from npu_notebook.patching.device_checks.signs import may_have_sign
from npu_notebook.patching.device_checks.values import Learned, Level, learned

_taught: dict[str, tuple[int, dict[str, int]]] = {}
"""For each file that was read: its time of change, and what it and its own imports teach."""


def find_user_module(name: str, find: Find) -> ModuleSpec | None:
    """An import hook."""
    spec = None if is_native(name.partition(".")[0]) else find()
    if spec is None or type(spec.loader) is not SourceFileLoader:
        return None
    path = spec.loader.path
    if is_user_file(path):
        spec.loader = _Loader(spec.name, path)
    elif name.partition(".")[0] not in sys.stdlib_module_names and installed.needs_rewriting(
        spec.loader.get_data(path)
    ):
        spec.loader = _InstalledLoader(spec.name, path)
    else:
        return None
    return spec


def taught_by_imports(path: str, source: bytes) -> Learned:
    """The names that this file may take from the user's other files, and that give a device."""
    return _levels(_used_by(source, _taught_by(imported_names(source), path)))


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        __tracebackhide__ = True
        source, code = self.get_data(self.path), None
        with contextlib.suppress(SyntaxError):  # Python's own loader reports it, with a shorter traceback
            entry = _entry(self.path, source)
            learned.update(_levels(entry.taught))
            code = marshal.loads(entry.code) if entry.code else None
            sources.keep(self.path, source, code)
        return code or super().get_code(fullname)


class _InstalledLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        __tracebackhide__ = True
        source = self.get_data(self.path)
        if (entry := module_cache.read(self.path, source)) is None:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # as from its own cached bytecode, nobody hears of its escapes
                    entry = Entry([], {}, {}, marshal.dumps(installed.compile_installed(source, self.path)))
            except (SyntaxError, RecursionError):
                return super().get_code(fullname)
            module_cache.write(self.path, source, entry)
        sources.keep(self.path, source, code := marshal.loads(entry.code))
        return code


def _entry(path: str, source: bytes) -> Entry:
    changed = os.stat(path).st_mtime_ns
    _taught[path] = changed, {}  # for imports that lead back here
    entry = module_cache.read(path, source)
    imports = entry.imports if entry else imported_names(source)
    inherited = _taught_by(imports, path)
    imported = _used_by(source, inherited)
    if entry is None or entry.imported != imported:
        entry = Entry(imports, imported, {}, b"")
        if any(imported.values()) or may_have_sign(source) or instrumenting.current:
            code, taught = compile_user_code(source, path, imported=_levels(imported))
            entry = Entry(imports, imported, {name: int(level) for name, level in taught.items()}, marshal.dumps(code))
        module_cache.write(path, source, entry)
    _taught[path] = changed, inherited | entry.taught
    return entry


def _taught_by(imports: list[str], importer: str) -> dict[str, int]:
    taught: dict[str, int] = {}
    for path in user_files(imports, importer):
        with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):  # its own import will say so
            if path not in _taught or _taught[path][0] != os.stat(path).st_mtime_ns:
                _entry(path, Path(path).read_bytes())
            taught |= _taught[path][1]
    return taught


def _used_by(source: bytes, taught: dict[str, int]) -> dict[str, int]:
    return {name: level for name, level in taught.items() if name.encode() in source}


def _levels(numbers: dict[str, int]) -> Learned:
    return {name: Level(level) for name, level in numbers.items()}
