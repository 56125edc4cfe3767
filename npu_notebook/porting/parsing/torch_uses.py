"""The dotted names in a program that lead into torch."""

import ast
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from npu_notebook.porting.parsing.names import CUSTOMARY, Names, bound_name, in_torch, is_torch_module


class Use(NamedTuple):
    """A dotted name that starts with an import."""

    chain: tuple[Any, ...]
    """The nodes of `a`, `a.b` and `a.b.c`."""
    names: tuple[str, ...]
    """What each of them stands for."""
    binding: ast.AST | None

    @property
    def node(self) -> Any:
        return self.chain[-1]

    @property
    def api(self) -> str:
        return self.names[-1]

    def cut(self, length: int) -> "Use":
        return Use(self.chain[:length], self.names[:length], self.binding)


class TorchUses:
    """Most of them, such as `nn.Linear`, matter to no rewrite, so a `Use` is made only where one is asked for."""

    def __init__(self, names: Names, other_roots: set[str]) -> None:
        """`other_roots` may lead into torch through a scanned module."""
        self._names, self._parents = names, names.index.parents
        self._found: list[tuple[str, ast.Name]] = []
        roots = {name for name, module in CUSTOMARY.items() if in_torch(module)} | other_roots
        roots |= {bound_name(alias) for alias in names.index.nodes(ast.alias) if in_torch(names.imported(alias))}
        waiting = sorted(roots)
        for root in waiting:
            for aliases in self._add_reads(root):
                waiting += sorted(aliases - roots)
                roots |= aliases
        self.apis = {api for api, _ in self._found}
        """What each longest dotted name stands for."""

    def where(self, is_wanted: Callable[[str], object]) -> list[Use]:
        wanted = set(filter(is_wanted, self.apis))
        return [self._use(name) for api, name in self._found if api in wanted] if wanted else []

    def _add_reads(self, root: str) -> Iterator[set[str]]:
        """Gives the names that a module of torch is assigned to."""
        parents, reads = self._parents, self._names.reads.get(root, ())
        always = self._names.api(reads[0]) if reads and self._names.sole_binding(root) else None
        always = always if always and in_torch(always) else None
        node: Any
        for name in reads:
            node, api = (name, always) if always else self._start(name)
            if api is None:
                continue
            while type(node := parents[node]) is ast.Attribute:
                api = f"{api}.{node.attr}"
            self._found.append((api, name))
            if type(node) is ast.Assign and is_torch_module(api):
                yield {target.id for target in node.targets if isinstance(target, ast.Name)}

    def _start(self, node: Any) -> tuple[Any, str | None]:
        """The shortest dotted name that starts with this name and is in torch."""
        while (api := self._names.api(node)) and not in_torch(api):
            if type(node := self._parents[node]) is not ast.Attribute:
                return node, None
        return node, api or None

    def _use(self, name: ast.Name) -> Use:
        first, api = self._start(name)
        chain, names = [first], [str(api)]
        while isinstance(parent := self._parents[chain[-1]], ast.Attribute):
            chain.append(parent)
            names.append(f"{names[-1]}.{parent.attr}")
        return Use(tuple(chain), tuple(names), self._names.binding(name))
