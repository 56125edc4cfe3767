"""Takes npu_notebook's own features out of the cells that a trial replays, with the lines that use their results.

They would switch the transfer, watch the operators a second time, or check again without end.
"""

import ast
import re
from typing import Any

_RESULT = "_npu_result"
"""Stands for a magic. It is None in a function, whose statements all stay."""
_CELL_MAGIC = re.compile(r"^%%npu_(?!distributed\b)\w+.*", re.MULTILINE)
_LINE_MAGIC = re.compile(r"^([ \t]*(?:\w+ *= *)?)%npu_\w+.*", re.MULTILINE)
_EARLIER_OUTPUT = re.compile(r"_[0-9]+|Out")  # a replay numbers its cells otherwise
_FUNCTIONS = ("calls", "check", "doctor", "port", "scan")
_TRAINING = re.compile(r"(?:^|\.)(?:backward|step|cuda|fit|train\w*|main)$")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class WithoutOurFeatures(ast.NodeTransformer):
    """One of IPython's `ast_transformers`. Lines keep their numbers."""

    def __init__(self) -> None:
        self._ours, self._package = {_RESULT}, {"npu_notebook"}
        self._users = set[str]()
        self._outputs: list[bool] = []
        """Whether each is ours, the latest first."""

    def install(self, shell: Any) -> None:
        shell.ast_transformers.insert(0, self)
        shell.user_ns[_RESULT] = None

    def prepared(self, cell: str) -> str:
        for name, is_ours in zip(("_", "__", "___"), self._outputs, strict=False):
            (self._ours.add if is_ours and name not in self._users else self._ours.discard)(name)
        if (is_ours := "%npu_" in cell or "npu_notebook." in cell) or _ends_with_a_value(cell):
            self._outputs = [is_ours, *self._outputs[:2]]
        return _LINE_MAGIC.sub(rf"\1{_RESULT}", _CELL_MAGIC.sub("", cell))

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.stmt):
            return self.generic_visit(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            self._ours.discard(node.name)
            return node
        self._note_imports(node)
        head = [value for name, value in ast.iter_fields(node) if name not in _BLOCKS]
        parts = [each for value in head for each in (value if isinstance(value, list) else [value])]
        nodes = [each for part in parts if isinstance(part, ast.AST) for each in ast.walk(part)]
        local = {
            name
            for each in nodes
            if isinstance(each, ast.comprehension)
            for name in _bound_in([*ast.walk(each.target)])
        }
        if any(self._is_ours(each, local) for each in nodes) and not _trains(node):
            self._ours |= _bound_in(list(ast.walk(node)))
            return ast.copy_location(ast.Pass(), node)
        self._ours -= _bound_in(nodes)
        self._users |= _bound_in(nodes)
        return self.generic_visit(node)

    def _note_imports(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Import):
            self._package |= {each.asname for each in node.names if each.name == "npu_notebook" and each.asname}
        elif isinstance(node, ast.ImportFrom) and node.module == "npu_notebook":
            self._ours |= {each.asname or each.name for each in node.names if each.name in _FUNCTIONS}

    def _is_ours(self, node: ast.AST, local: set[str]) -> bool:
        match node:
            case ast.Name(name, ast.Load() | ast.Del()):
                is_output = name not in self._users and _EARLIER_OUTPUT.fullmatch(name)
                return name not in local and (name in self._ours or bool(is_output))
            case ast.Attribute(ast.Name(package), name):
                return package in self._package and name in _FUNCTIONS
        return False


def _bound_in(nodes: list[ast.AST]) -> set[str]:
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _ends_with_a_value(cell: str) -> bool:
    try:
        last = ast.parse(cell).body[-1]
    except (SyntaxError, ValueError, IndexError):
        return False
    return isinstance(last, ast.Expr) and not ast.unparse(last).startswith(("print(", "display("))


def _trains(node: ast.stmt) -> bool:
    """Such a statement stays. If it then lacks a name, the check says so, and does not pass without it."""
    return any(isinstance(each, ast.Call) and _TRAINING.search(ast.unparse(each.func)) for each in ast.walk(node))
