"""Checks such as `if x.is_cuda` that must stay: they guard a CUDA extension, or stand beside a check for the NPU."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.porting.dataflow.slots import Slots
from npu_notebook.porting.dataflow.steps import Slot, closure
from npu_notebook.porting.dataflow.words import words
from npu_notebook.porting.parsing.index import last_name, string
from npu_notebook.porting.parsing.names import FUNCTIONS, bound_name
from npu_notebook.porting.parsing.source import Source

_BUILD_OPTIONS = {"cuda_sources", "extra_cuda_cflags"}
_EXTENSION_WORDS = {"cuda", "cu", "ext", "extension", "kernel", "kernels", "triton"}
_NOT_EXTENSIONS = ("aten", "npu", "prims", "torchvision")
_LEAVES = (ast.Return, ast.Raise, ast.Continue)


class Guards:
    def __init__(self, program: Source, slots: Slots, of_all: Mapping[Source, Guards]) -> None:
        self._slots, self._project, self._of_all = slots, slots.project, of_all
        self.names, self.index = program.names, program
        self._behind: dict[tuple[Slot, bool], str | None] = {}

    def extension_behind(self, test: ast.AST, indirectly: bool = True) -> str | None:
        """The CUDA extension that runs, or does not, depending on `test`."""
        project = self._project
        if not self._project_has_extensions:
            return None
        found = self._extension_in(test, indirectly)
        if found or not isinstance(statement := self.index.statement(test), ast.Assign):
            return found
        for slot in filter(None, map(self._slots.slot, statement.targets)):  # fast = x.is_cuda and ...
            if (slot, indirectly) not in self._behind:
                reads = [read for each in (slot, *project.imports.copies(slot)) for read in self._slots.reads(each)]
                behind = (self._of_all[project.program(read)]._extension_in(read, indirectly) for read in reads)
                self._behind[slot, indirectly] = next(filter(None, behind), None)
            found = found or self._behind[slot, indirectly]
        return found

    @functools.cached_property
    def _project_has_extensions(self) -> bool:
        first = next(iter(self._of_all.values()))  # which works it out for all
        return (
            any(each.extensions for each in self._of_all.values()) if self is first else first._project_has_extensions
        )

    def _extension_in(self, test: ast.AST, indirectly: bool) -> str | None:
        extensions = self.callers if indirectly else self.extensions
        return next((name for name in _named(self._governed(test)) if name in extensions), None) if extensions else None

    def has_npu_branch(self, node: ast.AST) -> bool:
        """Whether `node` is in the CUDA branch of a choice that has a branch for the NPU too."""
        if not self._mentions_npu:
            return False
        tests: list[Any]
        for above in self.index.ancestors(node):
            if isinstance(above, ast.BoolOp) and isinstance(above.op, ast.Or):
                tests, own = above.values, node
            elif isinstance(above, ast.If | ast.IfExp) and not _in_else(node, above):
                tests, own = [branch.test for branch in self._chain(above)], above.test
            elif isinstance(above, ast.Match) and isinstance(node, ast.match_case):
                tests, own = [case.pattern for case in above.cases], node.pattern
            elif isinstance(above, ast.Assign):  # `is_cuda = …` beside `is_npu = …`
                beside = (
                    each for each in ast.iter_child_nodes(self.index.parents[above]) if isinstance(each, ast.Assign)
                )
                own, twin = above.targets[0], ast.unparse(above.targets[0]).replace("cuda", "npu")
                tests = [each.targets[0] for each in beside if ast.unparse(each.targets[0]) == twin]
            else:
                tests, own = [], node
            if tests and _mentions(own, "cuda") and any(_mentions(t, "npu") for t in tests if t is not own):
                return True
            node = above
        return False

    @functools.cached_property
    def _mentions_npu(self) -> bool:
        return self.index.source.count("npu") > self.index.source.count("nput")

    def _chain(self, branch: Any) -> Iterator[Any]:
        """Every branch of the `if … elif …` that this one is part of."""
        while _in_else(branch, parent := self.index.parents[branch]):
            branch = parent
        while isinstance(branch, ast.If | ast.IfExp):
            yield branch
            branch = branch.orelse if isinstance(branch, ast.IfExp) else next(iter(branch.orelse), None)

    def _governed(self, node: Any) -> list[ast.AST]:
        """The code whose running depends on the condition that `node` is part of."""
        governed: list[ast.AST] = []
        for above in self.index.ancestors(node):
            if isinstance(above, ast.BoolOp):
                governed += above.values
            elif isinstance(above, ast.IfExp) and node is above.test:
                governed += [above.body, above.orelse]
            elif isinstance(above, ast.If | ast.Assert) and node is above.test:
                branches = [*above.body, *above.orelse] if isinstance(above, ast.If) else []
                stops = not branches or any(isinstance(line, _LEAVES) for line in branches)
                function: Any = next((one for one in self.index.ancestors(above) if isinstance(one, FUNCTIONS)), None)
                later = [line for line in function.body if line.lineno > above.lineno] if function and stops else []
                return governed + branches + later
            if isinstance(above, ast.stmt):
                break
            node = above
        return governed

    @functools.cached_property
    def extensions(self) -> set[str]:
        """The names by which this file calls compiled CUDA code."""
        imports = self._project.imports
        found = {
            bound_name(alias)
            for alias in self.index.nodes(ast.alias)
            if is_extension(name := self.names.imported(alias)) and not imports.is_python(self.index, name)
        }
        uses = imports.torch_uses(self.index)
        for api in uses.apis:
            if api.startswith("torch.ops.") and (name := api.split(".")[2]) not in _NOT_EXTENSIONS:
                found.add(name)
        builders = [use.node for use in uses.where(lambda api: api.startswith("torch.utils.cpp_extension."))]
        builders += [keyword for keyword in self.index.nodes(ast.keyword) if keyword.arg in _BUILD_OPTIONS]
        for builder in builders:
            found.update(map(last_name, getattr(self.index.statement(builder), "targets", ())))
            found.update([last_name(builder)] if last_name(builder) != "load" else [])
        return found - {""}

    @functools.cached_property
    def own_callers(self) -> set[str]:
        """Those, and this file's functions and classes that reach them."""
        return self._reaching(self.extensions)

    @functools.cached_property
    def callers(self) -> set[str]:
        """The same, with what is imported from the files that call an extension."""
        imported = {
            bound_name(alias)
            for alias in self.index.nodes(ast.alias)
            for module, name in self._project.imports.origins(self.index, self.names.imported(alias))
            if name in self._of_all[module].own_callers
        }
        return self._reaching(self.extensions | imported) if imported else self.own_callers

    def _reaching(self, names: set[str]) -> set[str]:
        users: dict[str, set[str]] = defaultdict(set)
        for definition in self.names.definitions() if names else ():
            # Every module has a `forward` and an `__init__`, so those would make every call look like a kernel's.
            if definition.name not in ("forward", "backward", "__init__"):
                for name in _named(definition.body):
                    users[name].add(definition.name)
        return closure(names, users)


def is_extension(module: str) -> bool:
    """Whether an import is, by its name, compiled CUDA code."""
    parts = module.strip(".").split(".")
    if parts[0] in ("torch", "torch_npu") or words(parts[-1])[-2:] in (("to", "cuda"), ("use", "cuda")):
        return False
    return (
        parts[0] in CUDA_ONLY
        or "_C" in parts
        or any(_EXTENSION_WORDS & set(words(part)[-1:]) for part in parts)
        or any("cuda" in words(part) for part in parts[:-1] or parts)
    )


def _named(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        # The method in `x.cuda()` is torch's, even where numba's module of that name is imported.
        if not (isinstance(node, ast.Attribute) and node.attr == "cuda"):
            yield bound_name(node) if isinstance(node, ast.alias) else last_name(node)


def _mentions(test: ast.AST, word: str) -> bool:
    return any(word in words(last_name(node) or string(node) or "") for node in ast.walk(test))


def _in_else(node: ast.AST, choice: Any) -> bool:
    if isinstance(choice, ast.IfExp):
        return node is choice.orelse
    return isinstance(choice, ast.If) and node in choice.orelse
