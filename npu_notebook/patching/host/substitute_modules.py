"""Presents a substitute under the name of the package that it replaces, and records each call of it."""

import functools
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

from npu_notebook.calllog.record import record
from npu_notebook.catalog.rules import Rule
from npu_notebook.catalog.substitutes import names_in
from npu_notebook.errors import UnsupportedError
from npu_notebook.journal import Journal
from npu_notebook.state import state
from npu_notebook.substitutes._core import choice

_HOME = "npu_notebook.substitutes"
_NOTE = "npu_notebook's substitute ran."
_WORKING_METHODS = ((torch.nn.Module, "forward"), (torch.optim.Optimizer, "step"))
_running = threading.local()


class Loader:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._recorded_classes: set[type] = set()
        journal.set(choice, "tell", functools.partial(_tell, choice.tell))
        journal.set(choice, "plain_only", state.is_reference)

    def spec_for(self, name: str) -> ModuleSpec:
        """Each is a package, so that importing a name that it lacks reaches the import hook, which explains."""
        return ModuleSpec(name, self, origin=f"{_HOME}.{name}", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        substitute = importlib.import_module(f"{_HOME}.{module.__name__}")
        self._journal.on_undo(functools.partial(_forget, module))
        module.__doc__ = substitute.__doc__
        vars(module).update(__all__=[name for name in substitute.__all__ if not name.startswith("_")])
        for name in substitute.__all__:
            setattr(module, name, self._presented(getattr(substitute, name), module.__name__, name))
        vars(module)["__getattr__"] = functools.partial(_missing, module.__name__)

    def _presented(self, value: Any, module: str, name: str) -> Any:
        if names_in(f"{module}.{name}") is not None:
            submodule = importlib.util.module_from_spec(self.spec_for(f"{module}.{name}"))
            self.exec_module(submodule)
            sys.modules[submodule.__name__] = submodule
            return submodule
        if inspect.isfunction(value):
            function = _recorded(value, f"{module}.{name}")
            function.__module__, function.__qualname__ = module, name  # where pickle looks for it
            return function
        if isinstance(value, type) and value not in self._recorded_classes:
            self._recorded_classes.add(value)
            for base, method in _WORKING_METHODS:
                if issubclass(value, base):
                    api = f"{value.__module__.removeprefix(f'{_HOME}.')}.{name}"
                    self._record_method(value, method, api, quiet=False)
                    self._record_method(value, "__init__", api, quiet=True)
        return value

    def _record_method(self, owner: type, name: str, api: str, quiet: bool) -> None:
        method = inspect.unwrap(getattr(owner, name), stop=lambda each: not hasattr(each, "records"))
        self._journal.set(owner, name, _recorded(method, api, quiet))


def is_substitute(module: object) -> bool:
    return isinstance(getattr(getattr(module, "__spec__", None), "loader", None), Loader)


def _recorded(function: Callable[..., Any], api: str, quiet: bool = False) -> Any:
    """A quiet function gets a row only if it is refused."""
    rule = Rule(api, "special", "exact", _NOTE)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if torch.compiler.is_compiling() or not state.translating:
            return function(*args, **kwargs)
        outer, _running.notes = getattr(_running, "notes", None), []
        try:
            result = function(*args, **kwargs)
        except choice.Unsupported as error:
            record(rule, "", "CUDA", "", "unsupported", str(error))
            raise UnsupportedError(f"{api}: {error}") from None
        finally:
            notes, _running.notes = _running.notes, outer
        if notes:
            record(rule, "", "CUDA", "plain torch", "approximate", " ".join(dict.fromkeys(notes)))
        elif not quiet:
            record(rule, "", "CUDA", "substitute")
        return result

    call.records = True  # type: ignore[attr-defined]
    return call


def _tell(warn: Callable[[str], None], message: str) -> None:
    notes = getattr(_running, "notes", None)
    if notes is None:
        warn(message)
    else:
        notes.append(message)


def _missing(module: str, name: str) -> Any:
    raise AttributeError(f"{module} is npu_notebook's substitute for the NPU, which has no {name!r}.")


def _forget(module: ModuleType) -> None:
    if sys.modules.get(module.__name__) is module:
        del sys.modules[module.__name__]
