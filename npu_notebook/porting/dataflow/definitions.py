"""Which of the project's functions and classes a call may reach, and the parameters that take its arguments."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from npu_notebook.porting.dataflow.sources import Sources
from npu_notebook.porting.dataflow.steps import Argument, Comparison, Slot, Step
from npu_notebook.porting.dataflow.words import names_a_device
from npu_notebook.porting.parsing.index import last_name
from npu_notebook.porting.parsing.source import Source

_MAX_NAMESAKES = 4
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Definitions:
    def __init__(self, project: Sources[Source]) -> None:
        self.project = project

    @functools.cached_property
    def by_name(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for program in self.project.programs:
            for definition in program.names.definitions():
                found[definition.name].append(definition)
        return dict(found)

    def original_name(self, function: ast.expr) -> str:
        """`f`, for `g` after `from module import f as g`."""
        if isinstance(function, ast.Name):
            binding = self.project.program(function).names.binding(function)
            if isinstance(binding, ast.alias):
                return binding.name
        return last_name(function)

    def callees(self, function: ast.expr) -> list[Any]:
        """Definitions; or a name, which stands for every definition that has it. A method is known only by name."""
        program, name = self.project.program(function), self.original_name(function)
        if api := program.names.api(function):
            origins = self.project.imports.origins(program, api)
            bindings = [node for module, name in origins for node in module.names.bindings_in(None, name)]
            if found := [node for node in bindings if isinstance(node, DEFINITIONS)]:
                return found
            if not self.project.imports.is_scanned(program, api):
                return []
        elif isinstance(function, ast.Name) and (binding := program.names.binding(function)) is not None:
            value = program.names.assigned(binding)
            if isinstance(binding, DEFINITIONS) or isinstance(value, ast.Lambda):
                return [value or binding]
            if isinstance(value, ast.Call):  # an object, such as a model
                return [
                    each for each in ("forward", "__call__") if each in self.by_name and not self.is_ambiguous(each)
                ]
            name = last_name(value) or name
        elif isinstance(function, ast.Attribute) and name == "__init__":
            owner = next((above for above in program.ancestors(function) if isinstance(above, ast.ClassDef)), None)
            return [base for base in map(last_name, getattr(owner, "bases", ())) if base in self.by_name]
        return [name] if name in self.by_name and not self.is_ambiguous(name) else []

    def is_ambiguous(self, name: str) -> bool:
        """Whether a call by this name could be almost anything, as `get` or `build` can."""
        is_common = hasattr(dict, name) or hasattr(list, name) or hasattr(str, name)
        return (is_common or len(self.by_name.get(name, ())) > _MAX_NAMESAKES) and not names_a_device(name)

    def takers(self, argument: Argument) -> Iterator[Step]:
        function, where = argument.function, argument.where
        if isinstance(function, str):
            yield from (Argument(definition, where) for definition in self.by_name.get(function, ()))
        elif isinstance(function, ast.ClassDef):
            yield from self._constructed(function, where)
        else:
            in_class = isinstance(self.project.parents[function], ast.ClassDef)
            bound = in_class and "staticmethod" not in map(last_name, getattr(function, "decorator_list", ()))
            parameters = function.args
            positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)][bound:]
            if isinstance(where, str):
                is_named = where in positional or any(each.arg == where for each in parameters.kwonlyargs)
                yield Slot(function, where) if is_named else Slot.given(where)
            elif where < len(positional):
                yield Slot(function, positional[where])
            elif parameters.vararg:
                yield Slot(function, parameters.vararg.arg)

    def parameters_named(self, name: str) -> Iterator[Slot]:
        for program in self.project.having(name):
            for binding in program.names.bindings.get(name, ()):
                if isinstance(binding, ast.arg):
                    yield Slot(program.parents[program.parents[binding]], name)

    def _constructed(self, owner: ast.ClassDef, where: int | str) -> Iterator[Step]:
        bases = list(map(last_name, owner.bases))
        methods = (line for line in owner.body if isinstance(line, ast.FunctionDef))
        if initialiser := next((method for method in methods if method.name == "__init__"), None):
            yield Argument(initialiser, where)
        elif any(base.endswith("Enum") for base in bases):
            yield from (Comparison(line.value) for line in owner.body if isinstance(line, ast.Assign))
            yield Slot.result(owner.name)
        elif isinstance(where, str):
            yield Slot.given(where)
        else:
            fields = [last_name(line.target) for line in owner.body if isinstance(line, ast.AnnAssign)]
            yield from map(Slot.field, fields[where : where + 1])  # a dataclass
            yield from (Argument(base, where) for base in bases)
