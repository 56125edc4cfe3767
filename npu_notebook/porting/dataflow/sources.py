"""The files that are analysed together, because values pass between them."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from npu_notebook.porting.dataflow.imports import Imports
from npu_notebook.porting.dataflow.steps import Slot, Step
from npu_notebook.porting.parsing.source import Source
from npu_notebook.porting.settings.reading import read_settings
from npu_notebook.porting.settings.values import WHOLE_FILE, Reading, names_given

_MAX_TABLE_CHARACTERS = 20_000
Program = TypeVar("Program", bound=Source, covariant=True)


class Sources(Generic[Program]):
    def __init__(self, programs: Sequence[Program], given: frozenset[str] = frozenset()) -> None:
        """`given` has the names of the options and keys in launchers and settings that are not among `programs`."""
        self.programs = programs
        self._by_tree = {code.tree: program for program in programs for code in program.codes}
        self.parents: dict[Any, Any] = programs[0].parents if len(programs) == 1 else {}
        for program in programs:
            if len(programs) > 1:
                self.parents.update(program.parents)
                program.parents = self.parents
        self.imports = Imports(programs)
        self.readings: dict[Source, Reading] = {program: read_settings(program) for program in programs}
        self.settings = {program: reading.settings for program, reading in self.readings.items()}
        self.links: dict[Step, list[Step]] = defaultdict(list)
        """The steps that values take inside launchers and settings."""
        self.given = set(given)
        for reading in self.readings.values():
            for source, target in reading.links:
                self.links[source].append(target)
            self.given.update(*(names_given(spot.code.text[spot.start : spot.end]) for spot in reading.shell))
        self._link_loaded_files()

    def program(self, node: ast.AST) -> Program:
        if len(self.programs) == 1:
            return self.programs[0]
        while node in self.parents:
            node = self.parents[node]
        return self._by_tree[node]  # type: ignore[index]

    def by_program(self, steps: Iterable[Step]) -> dict[Source, list[ast.AST]]:
        """Those of the steps that are code."""
        found: dict[Source, list[ast.AST]] = defaultdict(list)
        for step in dict.fromkeys(steps):
            if isinstance(step, ast.AST):
                found[self.program(step)].append(step)
        return dict(found)

    def having(self, name: str) -> Sequence[Program]:
        """The modules that may have a variable of this name."""
        return self.programs if len(self.programs) == 1 else self._by_name.get(name, ())

    def calls(self, *names: str) -> Iterator[ast.Call]:
        return (call for program in self.programs for name in names for call in program.calls.get(name, ()))

    @functools.cached_property
    def names_read(self) -> set[str]:
        return {name for program in self.programs for name in program.names.reads}

    def _link_loaded_files(self) -> None:
        """Any call may load a small file. A large one, such as a vocabulary, is data."""
        for settings in self.settings.values():
            for code in {each.spot.code for each in settings if each.is_key}:
                if len(code.text) < _MAX_TABLE_CHARACTERS:
                    self.links[Slot(code, WHOLE_FILE)] += self.calls(
                        "load", "loads", "safe_load", "full_load", "ConfigParser"
                    )

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Program]]:
        found = defaultdict(list)
        for program in self.programs:
            for name in {*program.names.reads, *program.names.bindings}:
                found[name].append(program)
        return found
