"""What is known of each variable of a tree, and of the names that other cells and modules defined."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from npu_notebook.calllog.sites import is_user_file
from npu_notebook.patching.device_checks.scopes import Scope, Survey
from npu_notebook.patching.device_checks.signs import is_device_name
from npu_notebook.patching.device_checks.values import Learned, Level, Seeds, seeds_in

Variable = tuple[Scope, str]

_GIVE_ITEMS = ("__call__", "__enter__", "__getattr__", "__getitem__", "__iter__", "__next__")
"""An object is not told apart from what these methods give."""


def variable_of(path: str, scope: Scope) -> Variable:
    """The attributes of `self` are the class's variables, so that all its methods share them."""
    name, dot, rest = path.partition(".")
    owner = scope.owner_of(name)
    if dot and name == owner.receiver and owner.parent is not None:
        return owner.parent, rest
    return owner, path


class Variables:
    """`namespace` holds the live globals, where the code is about to run in them."""

    def __init__(self, survey: Survey, namespace: Mapping[str, Any], learned: Learned) -> None:
        self._survey, self._namespace = survey, namespace
        defined_here = survey.module.names - survey.imported.keys()
        self.learned = {name: level for name, level in learned.items() if name not in defined_here}
        self._takers = {
            (scope.parent, scope.name): f"{scope.parent.name if scope.name == '__init__' else scope.name}("
            for scope in survey.scopes.values()
            if scope.kind == "function" and scope.parent and any(map(is_device_name, scope.parameters))
        }
        self.learned |= dict.fromkeys(self._takers.values(), Level.NONE)
        self._looked_up: set[str] = set()
        self._levels: dict[Variable, Level] = {}

    def level(self, path: str, scope: Scope) -> Level:
        variable = owner, _ = variable_of(path, scope)
        root, _, attributes = path.partition(".")
        is_global = owner is self._survey.module
        if is_global:
            self._look_up(root)
        if (is_global or root in self._survey.imported) and self._defined_elsewhere(root, attributes) is Level.SURE:
            return Level.SURE
        level = self._levels.get(variable, Level.NONE)
        # A function has a sign of a device only where it reads a variable that surely holds one.
        return level if owner.host is scope.host or level in (Level.CUDA, Level.SURE) else Level.NONE

    def raise_to(self, variable: Variable, level: Level) -> bool:
        """Whether that is higher than what was known."""
        if level <= self._levels.get(variable, Level.NONE):
            return False
        self._levels[variable] = level
        if level >= Level.MAYBE and variable in self._takers:
            self.learned[self._takers[variable]] = Level.MAYBE
        return True

    def learn(self, owner: Scope, path: str) -> None:
        """This variable holds a device. The type of an object is not known, so its attributes go by name alone."""
        name = path.rpartition(".")[2]
        if owner.kind == "class" and name in _GIVE_ITEMS:
            self.learned[owner.name] = Level.SURE
        elif is_device_name(name) or any(hasattr(kind, name) for kind in (dict, list, str)):
            return
        elif owner.kind == "class" or "." in path:
            self.learned[f".{name}"] = Level.SURE
            if "." in path:
                self.raise_to((owner, path.rpartition(".")[0]), Level.CARRIES)
        elif owner is self._survey.module:
            self.learned[name] = Level.SURE
        if owner.kind == "class":
            self.learned.setdefault(owner.name, Level.CARRIES)

    def global_levels(self) -> Seeds:
        return [(path, level) for (scope, path), level in self._levels.items() if scope is self._survey.module]

    def _defined_elsewhere(self, root: str, attributes: str) -> Level | None:
        """What was learned of a global, or of a module's member such as `helper.where`."""
        value = self._namespace.get(root)
        if attributes:
            is_users_module = isinstance(value, ModuleType) and is_user_file(vars(value).get("__file__") or "<>")
            may_be_module = is_users_module or (value is None and root in self._survey.imported)
            return self.learned.get(attributes.rpartition(".")[2]) if may_be_module else None
        # A live value speaks for itself, unless it is yet to be set, filled or called.
        is_open = value is None or callable(value) or (type(value) in (dict, list, set) and not value)
        return self.learned.get(self._survey.imported.get(root, root)) if is_open else None

    def _look_up(self, name: str) -> None:
        if name in self._namespace and name not in self._looked_up:
            self._looked_up.add(name)
            for path, level in seeds_in(name, self._namespace[name]):
                self.raise_to((self._survey.module, path), level)
