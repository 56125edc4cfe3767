"""Values that come from outside the code: a command line, the environment, or a file."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from typing import Any

from npu_notebook.porting.dataflow.flow import Flow
from npu_notebook.porting.dataflow.slots import option_names
from npu_notebook.porting.dataflow.steps import ARGV, Destination, Slot, Step, closure, nearby
from npu_notebook.porting.dataflow.words import names_a_backend, names_a_device, names_options
from npu_notebook.porting.parsing.index import argument, last_name, string

_READERS = ("read", "read_text", "readline", "input")
_LOADS_SETTINGS = re.compile(r"(?:json5?|yaml|toml\w*|OmegaConf)\.\w*load|ConfigParser\(|hydra\.main")


class Outside:
    def __init__(self, flow: Flow) -> None:
        self.project, self.slots, self.flow = flow.project, flow.slots, flow

    def may_give(self, step: Step) -> bool:
        return step in self._reached

    @functools.cached_property
    def entering_devices(self) -> list[ast.AST]:
        """Where a device or a backend enters that no launcher or setting gives, and that has no default."""
        given = self.project.given
        entries = {node: name for node, name in self._entries if name not in given and not self._has_default(node)}
        if not entries:
            return []
        self.flow.explore(entries)
        ends = [Destination.DEVICE, Destination.BACKEND]
        far, near = closure(ends, self.flow.backward), nearby(ends, self.flow.backward)
        return [node for node, name in entries.items() if node in (far if names_a_device(name) else near)]

    @functools.cached_property
    def _reached(self) -> set[Step]:
        starts: list[Step] = [node for node, _ in self._entries]
        starts += [setting for settings in self.project.settings.values() for setting in settings]
        starts += map(Slot.field, self.slots.options)
        self.flow.explore(starts)
        return closure(starts, self.flow.forward)

    @functools.cached_property
    def _entries(self) -> list[tuple[Any, str]]:
        """Each expression that takes text in, with the name under which a scanned file could give it."""
        found: list[tuple[Any, str]] = [(call, "") for call in self.project.calls(*_READERS) if not call.args]
        found += [(node, ARGV.name) for node in self.slots.other_reads.get(ARGV.name, ())]
        for name, reads in self.slots.other_reads.items() if self._takes_settings else ():
            if names_a_device(name) or names_a_backend(name):
                found += [(node, name) for node in self._keyed(name, reads)]
            if name.isupper() or names_a_device(name) or names_a_backend(name):
                found += [(node, name) for node in reads if _is_a_variable(node)]
        return found

    def _keyed(self, name: str, reads: list[Any]) -> Iterator[Any]:
        yield from self.slots.options.get(name, ())
        for node in reads:
            owner = getattr(node.func if isinstance(node, ast.Call) else node, "value", None)
            if self._loads_settings and name not in self.slots.options and name not in self._written:
                is_keyed = not isinstance(node, ast.Attribute) and self.slots.slot(node) == Slot.field(name)
                if is_keyed or (isinstance(node, ast.Attribute) and names_options(last_name(owner))):
                    yield node

    def _has_default(self, node: Any) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if last_name(node.func) == "add_argument":
            if last_name(argument(node, None, "type")) == "int" or self.project.given & set(option_names(node)):
                return True
            is_required = getattr(argument(node, None, "required"), "value", False) is True
            return not is_required and (string(node.args[0]) or "-").startswith("-") if node.args else True
        return argument(node, 1, "default") is not None

    @property
    def _takes_settings(self) -> bool:
        reads_variables = any(each.mentions("environ") or each.mentions("getenv") for each in self.project.programs)
        return reads_variables or bool(self.slots.options) or self._loads_settings

    @functools.cached_property
    def _loads_settings(self) -> bool:
        sources = (program.source for program in self.project.programs)
        return any(
            ("load" in text or "Parser" in text or "hydra" in text) and _LOADS_SETTINGS.search(text) for text in sources
        )

    @functools.cached_property
    def _written(self) -> set[str]:
        """The keys, and the attributes of options, that the code itself fills."""
        found: set[str | None] = set()
        for program in self.project.programs:
            found.update(string(key) for table in program.nodes(ast.Dict) for key in table.keys)
            found.update(string(node.slice) for node in program.nodes(ast.Subscript) if type(node.ctx) is ast.Store)
            found.update(keyword.arg for call in program.calls.get("dict", ()) for keyword in call.keywords)
            found.update(last_name(node.target) for node in program.nodes(ast.AnnAssign) if node.value)
            stored = (node for node in program.attributes_written if type(node.ctx) is ast.Store)
            found.update(node.attr for node in stored if names_options(last_name(node.value)))
        return set(filter(None, found))


def _is_a_variable(node: Any) -> bool:
    """`os.environ["A"]`, `os.environ.get("A")` or `os.getenv("A")`."""
    function = getattr(node, "func", node)
    return last_name(getattr(function, "value", None)) == "environ" or last_name(function) == "getenv"
