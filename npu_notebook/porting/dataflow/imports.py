"""What the scanned modules take from each other."""

from __future__ import annotations

import ast
import functools
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from npu_notebook.porting.dataflow.steps import Slot, closure
from npu_notebook.porting.parsing.modules import ModuleFinder
from npu_notebook.porting.parsing.names import MAX_ALIASES, bound_name
from npu_notebook.porting.parsing.source import Source
from npu_notebook.porting.parsing.torch_uses import TorchUses

_NOTEBOOK = "-notebook.py"
"""Only `%run` loads a notebook, so it gets a module name that no import can have."""


class Imports:
    def __init__(self, programs: Sequence[Source]) -> None:
        modules = [program for program in programs if program.kind == "python"]
        self._by_path = {program.path.replace(".ipynb", _NOTEBOOK): program for program in modules}
        self._finder = ModuleFinder(self._by_path)
        self._named: dict[Slot, list[Slot]] = defaultdict(list)
        self._star_importers: dict[Hashable, list[Source]] = defaultdict(list)
        self._stars: dict[Source, list[Source]] = defaultdict(list)
        self._roots: dict[Source, set[str]] = defaultdict(set)
        self.importers: dict[Source, list[tuple[Source, ast.stmt]]] = defaultdict(list)
        self._uses: dict[Source, TorchUses] = {}
        self._whole: set[Source] = set()
        self._torch_names: dict[tuple[Source, str], str | None] = {}
        for program in modules if len(modules) > 1 else ():
            self._link(program)
            program.names.through_project = functools.partial(self._torch_name, program)

    def modules(self, importer: Source, name: str) -> list[Source]:
        found = (self._by_path[path] for path in self._finder.find(importer.path, name))
        return [module for module in found if module is not importer]

    def origins(self, importer: Source, api: str) -> list[tuple[Source, str]]:
        """The module and the name in it, for `package.module.name`."""
        head, _, name = api.rpartition(".")
        module = head if head.strip(".") else api[: len(api) - len(name)]
        return [(found, name) for found in self.modules(importer, module)] if module else []

    def is_scanned(self, importer: Source, api: str) -> bool:
        """Whether a dotted name starts in a scanned module."""
        if len(self._by_path) < 2 or not api:
            return api.startswith(".")
        parts = api.split(".")
        starts = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        return api.startswith(".") or any(self.modules(importer, start) for start in starts)

    def is_left_out(self, importer: Source, api: str) -> bool:
        """Whether a dotted name starts in a file that lies beside the importer, and that was not scanned."""
        first = api.lstrip(".").partition(".")[0]
        path = os.path.join(os.path.dirname(importer.path), first)
        is_there = first != "torch" and any(map(os.path.isfile, (f"{path}.py", os.path.join(path, "__init__.py"))))
        return is_there and not {f"{path}.py", os.path.join(path, "__init__.py")} & self._by_path.keys()

    def is_python(self, importer: Source, api: str) -> bool:
        """Whether it names a scanned module, or what one defines, rather than something compiled."""
        bindings = (
            node for module, name in self.origins(importer, api) for node in module.names.bindings_in(None, name)
        )
        return bool(self.modules(importer, api)) or any(isinstance(n, ast.FunctionDef | ast.ClassDef) for n in bindings)

    def copies(self, slot: Slot) -> Iterator[Slot]:
        """Where else a module's variable can be read."""
        yield from self._named.get(slot, ())
        yield from (Slot(importer, slot.name) for importer in self._star_importers.get(slot.scope, ()))
        if slot.scope in self._whole:
            yield Slot.field(slot.name)

    def torch_uses(self, program: Source) -> TorchUses:
        if program not in self._uses:
            self._uses[program] = TorchUses(program.names, self._names_from_project(program))
        return self._uses[program]

    def _names_from_project(self, program: Source) -> set[str]:
        """The names in a module that another scanned module supplies."""
        aliases = program.nodes(ast.alias) if len(self._by_path) > 1 else ()
        found = {bound_name(alias) for alias in aliases if self.is_scanned(program, program.names.imported(alias))}
        return found | (program.names.reads.keys() - program.names.bindings.keys() if program in self._stars else set())

    def place_for(self, program: Source, package: str) -> tuple[str, list[str]]:
        """How `program` can import a new package, and the folders that must then hold it."""
        folder, is_script = Path(program.path).parent, "__main__" in program.source
        is_relative = any(node.level for node in program.nodes(ast.ImportFrom))
        is_member = (folder / "__init__.py").exists() and program.path.endswith(".py") and not is_script
        # A file that only defines things is imported, even if no scanned import names it.
        runs_code = any(_does_work(line) for code in program.codes for line in code.statements)
        is_imported = bool(self._roots[program]) or not runs_code
        if is_relative or (is_member and is_imported and str(folder) not in self._roots[program]):
            dots = "."
            on_path = {root for roots in self._roots.values() for root in roots}
            while str(folder.parent / "__init__.py") in self._by_path and str(folder.parent) not in on_path:
                folder, dots = folder.parent, dots + "."
            return dots + package, [str(folder)]
        if len(self._roots[program]) == 1 and not is_script:  # inside its package, so that a wheel holds it
            (root,) = self._roots[program]
            parts = folder.relative_to(root).parts
            if parts and Path(root, parts[0], "__init__.py").exists():
                return "." * len(parts) + package, [str(Path(root, parts[0]))]
        # A folder that the file is imported from is on sys.path. So is its own, if it is run.
        return package, sorted(
            self._roots[program] | ({str(folder)} if is_script or not self._roots[program] else set())
        )

    def _link(self, program: Source) -> None:
        if not program.nodes(ast.alias):  # a file of settings, which importlib or exec may load
            self._whole.add(program)
        runs = [word for code in program.codes for m in code.magics if m.name == "run" for word in m.arguments.split()]
        starred = [module for word in runs for module in self.modules(program, _dotted(word))]
        if "exec" in program.calls:  # exec(open("settings.py").read())
            starred += [each for each in self._by_path.values() if each is not program and not each.nodes(ast.alias)]
        for alias in program.nodes(ast.alias):
            api = program.names.imported(alias)
            self._whole.update(self.modules(program, api))
            for module in (*self.modules(program, api), *(module for module, _ in self.origins(program, api))):
                self.importers[module].append((program, program.parents[alias]))
            for dotted in (api, api.rpartition(".")[0]) if api[0] != "." else ():
                for module in self.modules(program, dotted):
                    depth = dotted.count(".") + module.path.endswith("__init__.py")
                    self._roots[module].add(str(Path(module.path).parents[depth]))
            for module, name in self.origins(program, api):
                if name == "*":
                    starred.append(module)
                else:
                    scope = program.names.home(alias, bound_name(alias)) or program
                    self._named[Slot(module, name)].append(Slot(scope, bound_name(alias)))
        for module in starred:
            self._star_importers[module].append(program)
            self._stars[program].append(module)

    def _torch_name(self, program: Source, api: str, aliases: int) -> str | None:
        if api.startswith("torch.") or aliases >= MAX_ALIASES:
            return None
        if (program, api) not in self._torch_names:
            self._torch_names[program, api] = next(self._search(program, api, aliases), None)
        return self._torch_names[program, api]

    def _search(self, program: Source, api: str, aliases: int) -> Iterator[str]:
        parts = api.split(".")
        for length in range(2, len(parts) + 1):
            if parts[0] == "*":
                origins = [(module, parts[1]) for module in closure([program], self._stars) - {program}]
            else:
                origins = self.origins(program, ".".join(parts[:length]))
            for module, name in origins:
                for binding in module.names.bindings_in(None, name):
                    root = module.names.bound_to(name, binding, aliases + 1)
                    root = root and (self._torch_name(module, root, aliases + 1) or root)
                    if root and root.partition(".")[0] == "torch":
                        yield ".".join([root, *parts[length:]])


def _does_work(statement: ast.stmt) -> bool:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return is_call or isinstance(statement, ast.For | ast.While | ast.With)


def _dotted(path: str) -> str:
    return os.path.normpath(path.strip("'\"")).replace(".ipynb", _NOTEBOOK).removesuffix(".py").replace(os.sep, ".")
