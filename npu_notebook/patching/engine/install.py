"""Applies the rule table to torch, each rule as soon as its module is imported."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from npu_notebook.catalog.rules import RULES, Rule
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.patching.engine.proxies import proxy_class
from npu_notebook.patching.engine.specials import INSTALLERS, SPECIALS
from npu_notebook.patching.engine.stand_ins import is_stand_in, rebind_imported_names, stand_in_for
from npu_notebook.patching.engine.wrapper_identity import BuiltinStandIn, as_method, keep_picklable, like
from npu_notebook.patching.engine.wrappers import Function, find_counterpart, wrap, wrap_unrecorded


class Installer:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def install_all(self) -> None:
        for rule in RULES.values():
            if rule.action != "keep":
                root, *path = map(sys.intern, (rule.patched_at or rule.api).split("."))
                when_imported(self.journal, root, functools.partial(self._follow, rule, path))
        rebind_imported_names(self.journal)

    def _follow(self, rule: Rule, path: list[str], owner: Any) -> None:
        """Walk to the rule's object. One that this torch lacks is skipped."""
        name, *rest = path
        if not rest:
            self._patch(rule, owner, name)
        elif (inner := _peek(owner, name)) is not None:
            self._follow(rule, rest, inner)
        elif isinstance(owner, ModuleType):
            when_imported(self.journal, f"{owner.__name__}.{name}", functools.partial(self._follow, rule, rest))

    def _patch(self, rule: Rule, owner: Any, name: str) -> None:
        if rule.api in INSTALLERS:
            INSTALLERS[rule.api](self.journal, rule, owner, name)
        elif name == "*":
            for each in _public_callables(owner):
                if (api := rule.api.replace("*", each)) not in RULES:
                    self._patch(Rule(**{**vars(rule), "api": api}), owner, each)
        elif (original := _peek(owner, name)) is None or is_stand_in(original):
            return
        elif isinstance(owner, type):
            self._patch_method(rule, owner, name)
        elif isinstance(original, type) and rule.action != "redirect" and (method := _constructor(original)):
            self._patch_method(rule, original, method)
        else:
            real = find_counterpart(rule) if rule.action == "redirect" and isinstance(original, type) else original
            make = functools.partial(_stand_in, rule, original, real, owner, name)
            replace_everywhere(self.journal, owner, name, stand_in_for((rule.api, id(real)), original, make))

    def _patch_method(self, rule: Rule, owner: type, name: str) -> None:
        bound = name == "__new__" or not isinstance(inspect.getattr_static(owner, name), staticmethod)
        replace_method(self.journal, rule.api, owner, name, lambda found: _wrapper(rule, found, bound, owner, name))


def replace_method(journal: Journal, api: str, owner: type, name: str, make: Callable[[Function], Function]) -> None:
    """Replace a method of any kind with `make(original)`."""
    found = inspect.getattr_static(owner, name)
    original = getattr(found, "__func__", found)
    stand_in = stand_in_for(api, original, functools.partial(make, original))
    if name == "__new__" or isinstance(found, staticmethod):
        journal.set(owner, name, staticmethod(stand_in))
    elif isinstance(found, classmethod):
        journal.set(owner, name, classmethod(stand_in))
    else:
        journal.set(owner, name, as_method(stand_in) if isinstance(stand_in, BuiltinStandIn) else stand_in)
    keep_picklable(stand_in, owner, name)


def replace_everywhere(journal: Journal, owner: Any, name: str, stand_in: Any) -> None:
    """Replace a module's attribute, also in the modules of its package that define it or lie above that one."""
    original: Any = vars(owner)[name]
    journal.set(owner, name, stand_in)
    home = getattr(original, "__module__", None) or ""
    if not _is_within(home, owner.__name__.partition(".")[0]):
        home = ""
    if not _is_within(home, "torch._C"):
        while home:
            module = sys.modules.get(home)
            if module is not None and vars(module).get(name) is original:
                journal.set(module, name, stand_in)
            home = home.rpartition(".")[0]
    elif inspect.isbuiltin(original) and _holds(sys.modules.get(home), original):
        journal.set(sys.modules[home], original.__name__, stand_in)  # the name by which a traced graph calls it
    keep_picklable(stand_in, owner, name)


def _holds(module: ModuleType | None, function: Function) -> bool:
    return module is not None and vars(module).get(function.__name__) is function


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def _peek(owner: Any, name: str) -> Any:
    """An attribute, without waking a module's lazy `__getattr__`."""
    if isinstance(owner, ModuleType):
        return vars(owner).get(name, vars(type(owner)).get(name))
    return getattr(owner, name, None)


def _public_callables(module: ModuleType) -> list[str]:
    """Those that the module defines. What it only imports, such as `typing.Optional`, is not its own."""
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    found = {name: value for name in names if callable(value := vars(module).get(name))}
    return [name for name, value in found.items() if _is_within(str(getattr(value, "__module__", "")), module.__name__)]


def _constructor(cls: type) -> str | None:
    """The method that takes a class's arguments, where it is Python's to replace."""
    for name in ("__new__", "__init__"):
        if inspect.isfunction(getattr(cls, name)) and name in vars(cls):
            return name
    return "__new__" if cls.__name__ == "UntypedStorage" else None


def _stand_in(rule: Rule, original: Any, real: Any, owner: ModuleType, name: str) -> Any:
    if not isinstance(original, type):
        return _wrapper(rule, original, False, owner, name)
    construct = wrap(rule, original, False)
    subclassable = isinstance(real, type) and real.__flags__ & _SUBCLASSABLE
    return proxy_class(original, real if subclassable else type(original.__name__, (), {}), construct)


_SUBCLASSABLE = 1 << 10  # CPython's Py_TPFLAGS_BASETYPE


def _wrapper(rule: Rule, original: Function, bound: bool, owner: Any, name: str) -> Function:
    special = SPECIALS.get(rule.api)
    if special and special.records:
        wrapper = wrap_unrecorded(original, special.function)
    else:
        wrapper = wrap(rule, original, bound, special.function if special else None)
    return like(original, wrapper, owner, name)
