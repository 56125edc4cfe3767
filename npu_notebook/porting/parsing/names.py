"""What each name means: which scope binds it, and which API it stands for after imports and aliases."""

import ast
import bisect
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from npu_notebook.porting.parsing.index import Index

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# A star import, or a cell that was not scanned, may have bound these.
CUSTOMARY = {"torch": "torch", "nn": "torch.nn", "dist": "torch.distributed", "os": "os"}
MAX_ALIASES = 5


class Names:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.through_project: Callable[[str, int], str | None] = lambda api, aliases: None
        """The torch name that a name from another scanned module stands for. `*.name` is one from a star import."""
        self.reads, self.bindings = index.names_read, index.names_written
        for parameter in index.nodes(ast.arg):
            self.bindings[parameter.arg].append(parameter)
        for alias in index.nodes(ast.alias):
            self.bindings[bound_name(alias)].append(alias)
        for definition in self.definitions():
            self.bindings[definition.name].append(definition)
        self._shared: dict[str, list[ast.AST]] = defaultdict(list)
        statements: list[Any] = [*index.nodes(ast.Global), *index.nodes(ast.Nonlocal)]
        for statement in statements:
            for shared in statement.names:
                self._shared[shared].append(statement)
        self._roots: dict[tuple[str, Any], str | None] = {}
        self._sole: dict[str, Any] = {}
        self._scopes: dict[str, dict[Any, list[Any]]] = {}
        self._in_order: dict[tuple[str, Any], tuple[list[Any], list[tuple[int, int]]]] = {}

    def definitions(self) -> list[Any]:
        nodes = self.index.nodes
        return [*nodes(ast.FunctionDef), *nodes(ast.AsyncFunctionDef), *nodes(ast.ClassDef)]

    def home(self, node: ast.AST, name: str) -> Any:
        """The function or class that binds the name as seen from `node`; None for the module."""
        binders = self._binders(name)
        if not any(binders):
            return None
        return next((scope for scope in self._scopes_around(node) if scope in binders), None)

    def bindings_in(self, scope: Any, name: str) -> list[Any]:
        """Every node that binds the name in a function or class, or with None in the module."""
        return self._binders(name).get(scope, [])

    def binding(self, node: ast.Name) -> Any:
        """The node that last bound the name, going by the order of the text."""
        if (sole := self.sole_binding(node.id)) or node.id not in self.bindings:
            return sole
        key = (node.id, self.home(node, node.id))
        if key not in self._in_order:
            found = sorted(self._binders(node.id).get(key[1], []), key=self.index.position)
            # `except ImportError: package = None` does not change what the name is for.
            found = [one for one in found if getattr(self.assigned(one), "value", ...) is not None] or found
            self._in_order[key] = found, [self.index.position(one) for one in found]
        found, positions = self._in_order[key]
        if len(found) > 1:
            return found[max(bisect.bisect_left(positions, self.index.position(node)) - 1, 0)]
        return found[0] if found else None

    def assigned(self, binding: ast.AST | None) -> ast.expr | None:
        """`value`, for the name in `name = value`."""
        statement = self.index.parents.get(binding) if isinstance(binding, ast.Name) else None
        return statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None

    def imported(self, alias: ast.alias) -> str:
        """The dotted name that an import names."""
        statement = self.index.parents[alias]
        if isinstance(statement, ast.Import):
            return alias.name
        return "." * statement.level + ".".join(filter(None, (statement.module, alias.name)))

    def api(self, node: ast.AST, aliases: int = 0) -> str | None:
        """`torch.cuda.synchronize` for `th.cuda.synchronize`. None unless the expression starts with an import."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return None
        key = node.id, self.binding(node)
        if key not in self._roots:
            self._roots[key] = self.bound_to(*key, aliases)
        root = self._roots[key]
        api = root and ".".join([root, *reversed(attributes)])
        return api and (self.through_project(api, aliases) or api)

    def bound_to(self, name: str, binding: ast.AST | None, aliases: int = 0) -> str | None:
        """The dotted name that a binding gives to `name`."""
        if binding is None:
            return CUSTOMARY.get(name) or self.through_project(f"*.{name}", aliases)
        if isinstance(binding, ast.alias):
            plain = isinstance(self.index.parents[binding], ast.Import) and not binding.asname
            return name if plain else self.imported(binding)
        if (value := self.assigned(binding)) and aliases < MAX_ALIASES:
            root = self.api(value, aliases + 1)
            return root if root and is_torch_module(root) else None
        return None

    @functools.cached_property
    def packages(self) -> set[str]:
        """The top-level packages that are imported."""
        return {self.imported(alias).partition(".")[0] for alias in self.index.nodes(ast.alias)}

    def sole_binding(self, name: str) -> Any:
        """The binding that every use of the name sees. Cells often repeat `import torch`."""
        if name not in self._sole:
            found = self.bindings.get(name, [])
            apis = {self.bound_to(name, each) if type(each) is ast.alias else None for each in found}
            # An import of a CUDA name may be rewritten in one place and not in another.
            is_repeated = len(apis) == 1 and "cuda" not in (apis.pop() or "cuda")
            is_sole = (len(found) == 1 or is_repeated) and None in self._binders(name)
            self._sole[name] = found[0] if is_sole else None
        return self._sole[name]

    def _binders(self, name: str) -> dict[Any, list[Any]]:
        if name not in self._scopes:
            outer = {next(self._scopes_around(node), None) for node in self._shared.get(name, ())}
            binders = self._scopes[name] = defaultdict(list)
            for binding in self.bindings.get(name, ()):
                scopes = self._scopes_around(binding)
                binders[next((s for s in scopes if s not in outer) if outer else scopes, None)].append(binding)
        return self._scopes[name]

    def _scopes_around(self, node: Any) -> Iterator[Any]:
        """Innermost first. Defaults and decorators lie outside their function; methods do not see into their class."""
        parents, below = self.index.parents, None
        is_parameter, innermost = type(node) is ast.arg, True
        leaks = type(parents.get(node)) is ast.NamedExpr and type(getattr(node, "ctx", None)) is ast.Store
        while (parent := parents.get(node)) is not None:
            kind = type(parent)
            if kind in FUNCTIONS:
                inside = is_parameter or isinstance(node, ast.stmt) or node is parent.body
            elif kind in _COMPREHENSIONS:  # its first iterable is evaluated outside it
                inside = not leaks and not (node is parent.generators[0] and below is node.iter)
            else:
                inside = kind is ast.ClassDef and innermost and isinstance(node, ast.stmt)
            if inside:
                innermost = False
                yield parent
            below, node = node, parent


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def is_torch_module(api: str) -> bool:
    """Only a module can be followed through an assignment: any other value is rewritten where it is assigned."""
    modules = ("torch", "cuda", "amp", "nvtx", "backends", "cudnn", "distributed")
    return in_torch(api) and api.rpartition(".")[2] in modules


def in_torch(api: str) -> bool:
    return api == "torch" or api.startswith("torch.")
