"""Imports of packages that need CUDA: serves a substitute, or records the alternative and lets the import go ahead."""

import builtins
import functools
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any

from npu_notebook.backends.ascend.builds import built_for_npu, runs_without_cuda
from npu_notebook.calllog.record import record
from npu_notebook.calllog.sites import is_native, package_of, user_frame
from npu_notebook.catalog.packages import CUDA_ONLY, IMPORTS_FOR_THE_USER
from npu_notebook.catalog.rules import Rule
from npu_notebook.catalog.substitutes import SUBSTITUTED
from npu_notebook.import_hooks import Find, add_hook
from npu_notebook.journal import Journal
from npu_notebook.patching.host.optional_imports import is_enough_for, is_import_machinery, need_at
from npu_notebook.patching.host.substitute_modules import Loader, is_substitute
from npu_notebook.state import state

_SERVED = "npu_notebook's substitute is used, on torch_npu's fused operators."
_OWN_PATH = (
    "The import is optional here, so the program runs as it does without the package. To use npu_notebook's "
    "substitute, run `import {}` first. That works if the substitute has every name that this file uses."
)


def install(journal: Journal) -> None:
    add_hook(journal, _Imports(journal))


def record_import(name: str) -> None:
    """For the user's import of a package that is already loaded, which no import hook sees."""
    module = sys.modules.get(name)
    if is_substitute(module):
        return  # the guarded `__import__` decides, and records
    if name not in SUBSTITUTED or _works(name, getattr(module, "__spec__", None)):
        _record_unserved(name)
    elif module is not None and state.journal is not None:
        # torch itself imports an installed pynvml. Once that is set aside, the hook decides as for a first import.
        if need_at(user_frame(sys._getframe())) == "optional":
            _record_optional(name)
        else:
            loaded = {key: sys.modules.pop(key) for key in list(sys.modules) if key.partition(".")[0] == name}
            state.journal.on_undo(functools.partial(_put_back, loaded))


class _Imports:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._required: set[str] = set()

    def __call__(self, name: str, find: Find) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in CUDA_ONLY or (importer := _importer(sys._getframe(1))) is None:
            return None
        by_user = user_frame(importer) is importer
        if name != package:
            if is_substitute(sys.modules.get(package)):
                _explain_missing(name, importer, by_user)
        elif package not in SUBSTITUTED or _works(package, find()):
            if by_user:
                _record_unserved(package, is_survived=find() is None and need_at(importer) != "required")
        elif self._serves(package, importer):
            return self._loader.spec_for(package)
        return None

    def _serves(self, package: str, importer: FrameType) -> bool:
        """A program that requires the package somewhere has no results to keep, so its optional imports may follow."""
        if not _may_see(importer):
            return False
        need = need_at(importer) if user_frame(importer) is importer else "required"
        if need == "required":
            self._required.add(package)
        if need != "optional" or (package in self._required and is_enough_for(importer, package)):
            _record_served(package)
            return True
        _record_optional(package)
        return False

    @functools.cached_property
    def _loader(self) -> Loader:
        _guard_loaded(self._journal, self._serves)
        return Loader(self._journal)


def _importer(frame: FrameType) -> FrameType | None:
    """The frame that runs an import. None for `find_spec`, which only asks, and is told that nothing is installed."""
    importing = False
    while frame.f_back and is_import_machinery(frame):
        importing = importing or frame.f_code.co_name == "_find_and_load"
        frame = frame.f_back
    return frame if importing else None


def _may_see(importer: FrameType) -> bool:
    """A library sees a substitute only if it has no NPU path of its own, and cannot be imported without the package."""
    if importer.f_globals.get("__name__") in IMPORTS_FOR_THE_USER:
        return True
    if is_native(package_of(importer)):
        return False
    return user_frame(importer) is importer or need_at(importer) == "required"


def _works(name: str, found: ModuleSpec | None) -> bool:
    """Whether what the import would find is anything other than the build for CUDA."""
    if found is None or found.origin is None:  # a folder that merely has the name, such as a checkout
        return False
    return built_for_npu(name) or not _is_installed(*CUDA_ONLY[name].distributions)


def _is_installed(*distributions: str) -> bool:
    return any(any(importlib.metadata.distributions(name=name)) for name in distributions)


def _record_served(name: str) -> None:
    record(Rule(f"import {name}", "special", "exact", _SERVED), "", name, "substitute")


def _record_optional(name: str) -> None:
    record(Rule(f"import {name}", "keep", "ignored", _OWN_PATH.format(name)), "", name, "")


def _record_unserved(name: str, is_survived: bool = False) -> None:
    package = CUDA_ONLY[name]
    if package.substitute or built_for_npu(name) or (package.ascend_build and _is_installed(package.ascend_build)):
        return
    rule = Rule(f"import {name}", "keep", "unsupported", package.alternative)
    if runs_without_cuda(name) and not (package.ascend_build and state.backend and not state.backend.emulated):
        record(rule, "", name, name, "approximate", package.alternative)
    elif is_survived:
        record(rule, "", name, "", "ignored", f"The import fails, and the program continues without it. {rule.note}")
    else:
        record(rule, "", name, "")


def _explain_missing(name: str, importer: FrameType, by_user: bool) -> None:
    package = name.partition(".")[0]
    note = f"npu_notebook's substitute for {package} has no {name}. {CUDA_ONLY[package].alternative}"
    if by_user and need_at(importer) != "optional":
        record(Rule(f"import {name}", "keep", "unsupported", note), "", name, "")
    raise ModuleNotFoundError(note)


def _guard_loaded(journal: Journal, serves: Callable[[str, FrameType], bool]) -> None:
    """Once a substitute is in sys.modules, no import hook is asked about it, and every file would find it there."""
    run_import, find_spec = builtins.__import__, importlib.util.find_spec

    def is_hidden(name: str) -> bool:
        package = name.partition(".")[0]
        return package in SUBSTITUTED and is_substitute(sys.modules.get(package))

    @functools.wraps(run_import)
    def guarded_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        __tracebackhide__ = True
        if not level and is_hidden(name):
            caller = sys._getframe(1)
            # Only an import statement counts. torch.compile passes other globals, and pickle passes a list.
            if globals is caller.f_globals and fromlist != [] and not serves(name.partition(".")[0], caller):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return run_import(name, globals, locals, fromlist, level)

    @functools.wraps(find_spec)
    def guarded_find_spec(name: str, package: str | None = None) -> ModuleSpec | None:
        # Code that finds a package goes on to ask for its metadata, or for names that a substitute lacks.
        return None if is_hidden(name) else find_spec(name, package)

    journal.set(builtins, "__import__", guarded_import)
    journal.set(importlib.util, "find_spec", guarded_find_spec)


def _put_back(modules: dict[str, Any]) -> None:
    for name, module in modules.items():
        if name not in sys.modules or is_substitute(sys.modules[name]):
            sys.modules[name] = module
