"""Under `check`: adds probes to the user's code as it is compiled. Tracing would slow all of Python.

Each probe is `if <probing> and probe(...): ...`, so the code also runs in a process that does not have this package.
torch.compile takes a probe for a constant, and so compiles the same graph.
"""

import ast
import builtins
import functools
import re
from collections.abc import Iterable, Iterator
from importlib.util import source_hash
from pathlib import Path
from typing import Any

from npu_notebook.calllog.cells import cell_of
from npu_notebook.calllog.sites import locate_line
from npu_notebook.diagnostics.jobs import incidents, loops
from npu_notebook.handover import real_path
from npu_notebook.patching.device_checks import instrumenting
from npu_notebook.patching.device_checks.forms import changed, flag_test
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import Loaded, Ran
from npu_notebook.records.orders import Orders

_PROBES, _FLAG = "__npu_probes__", "__npu_probing__"
_DEVICE_WORD = re.compile(r"device|cuda|^to$", re.IGNORECASE)
_ROUNDS = re.compile(r"epoch|\bt?range\(|\bcount\(", re.IGNORECASE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_sent: set[tuple[str, object]] = set()


def ran(filename: str, lines: tuple[int, ...]) -> None:
    if (filename, lines) not in _sent:
        _sent.add((filename, lines))
        outbox().send(Ran(tuple(locate_line(filename, line) for line in lines)))


def called(filename: str, line: int) -> None:
    if (filename, line) not in _sent:
        _sent.add((filename, line))
        outbox().send(Ran(function=locate_line(filename, line)))


def loaded(filename: str, functions: tuple[int, ...], spans: tuple[tuple[int, int, bool], ...]) -> None:
    loops.known.setdefault(filename, set()).update(loops.Loop(*span) for span in spans)
    outbox().send(Loaded(locate_line(filename, 1), tuple(locate_line(filename, line) for line in functions)))


def install(orders: Orders) -> None:
    probes: dict[str, Any] = {
        each.__name__: each for each in (ran, called, loaded, incidents.caught, loops.enters, loops.leaves)
    }
    for probe in probes.values():
        vars(probe)["_dynamo_marked_constant"] = True
    setattr(builtins, _PROBES, type("Probes", (), {name: staticmethod(probe) for name, probe in probes.items()}))
    setattr(builtins, _FLAG, True)
    setattr(builtins, loops.FLAG, False)
    instrumenting.current = _Instrument(orders)


class _Instrument:
    def __init__(self, orders: Orders) -> None:
        self._orders, self.name = orders, orders.name

    def stamp(self, filename: str) -> bytes:
        return source_hash(repr((_version(), bool(self._orders.steps), sorted(self._lines(filename)))).encode())

    def apply(self, tree: Any, filename: str) -> Any:
        added = _Pass(filename, self._lines(filename), bool(self._orders.steps))
        if isinstance(tree, _FUNCTIONS):
            return added.inside(tree)
        if not isinstance(tree, ast.Module | ast.Interactive) or not tree.body:
            return tree
        body = added.block(tree.body)
        start = _probe(tree.body[0], "loaded", filename, tuple(added.functions), tuple(added.loops))
        return changed(tree, body=_first(start, body, isinstance(tree, ast.Module)))

    def _lines(self, filename: str) -> frozenset[int]:
        if cell := cell_of(filename):
            return frozenset(line - cell.offset for line in self._orders.lines.get(cell.number, ()))
        return self._orders.lines.get(real_path(str(Path(filename).resolve())), frozenset())


@functools.cache
def _version() -> bytes:
    return source_hash(Path(__file__).read_bytes())


class _Pass:
    """The tree that it is given stays as it is."""

    def __init__(self, filename: str, lines: frozenset[int], ends_loops: bool) -> None:
        self._filename, self._lines, self._ends_loops = filename, lines, ends_loops
        self.functions: list[int] = []
        self.loops: list[tuple[int, int, bool]] = []

    def block(self, nodes: list[Any]) -> list[Any]:
        return [each for node in nodes for each in self._statement(node)]

    def inside(self, node: Any) -> Any:
        blocks = {name: self.block(block) for name in _BLOCKS if (block := getattr(node, name, None))}
        if isinstance(node, _FUNCTIONS) and self._has_device_code(node):
            self.functions.append(node.lineno)
            blocks["body"] = _first(_probe(node.body[0], "called", self._filename, node.lineno), blocks["body"], True)
        for handler in blocks.get("handlers", ()):
            if not isinstance(handler.body[-1], ast.Raise) or _has(handler.body, ast.Break | ast.Continue | ast.Return):
                handler.body.insert(0, _probe(handler, "caught", _names_a_device(node.body)))
        return changed(node, **blocks) if blocks else node

    def _statement(self, node: Any) -> Iterator[Any]:
        new = self.inside(node)
        if isinstance(node, ast.stmt) and (lines := self._own_lines(node)):
            yield _probe(node, "ran", self._filename, lines)
        if self._ends_loops and isinstance(node, ast.For | ast.While) and _has(node.body, ast.Call):
            is_rounds = isinstance(node, ast.While) or _ROUNDS.search(ast.unparse([node.target, node.iter]))  # type: ignore[arg-type]
            self.loops.append((node.lineno, node.body[-1].end_lineno or 0, bool(is_rounds)))
            leave = _probe(node, "leaves", node.lineno, flag=loops.FLAG)
            otherwise = [] if _has(new.orelse, ast.Break | ast.Continue) else new.orelse
            leave.body = [*otherwise, ast.copy_location(ast.Break(), node)]
            new.body = [leave, *new.body, leave]  # the first is for `continue`
            yield _probe(node, "enters", node.lineno, flag=loops.FLAG)
        yield new

    def _own_lines(self, node: Any) -> tuple[int, ...]:
        lines = self._lines_in(node)
        for child in (each for name in _BLOCKS for each in getattr(node, name, ())) if lines else ():
            for statement in [child] if isinstance(child, ast.stmt) else child.body:
                lines -= self._lines_in(statement)
        return tuple(sorted(lines))

    def _lines_in(self, node: Any) -> set[int]:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return {line for line in self._lines if first <= line <= node.end_lineno}

    def _has_device_code(self, function: Any) -> bool:
        return any(map(self._lines_in, function.body)) or _names_a_device(function.body)


def _names_a_device(nodes: Iterable[ast.AST]) -> bool:
    names = (getattr(each, field, None) for node in nodes for each in ast.walk(node) for field in ("id", "attr", "arg"))
    return any(isinstance(name, str) and _DEVICE_WORD.search(name) for name in names)


def _has(nodes: Iterable[ast.AST], kind: Any) -> bool:
    return any(isinstance(each, kind) for node in nodes for each in ast.walk(node))


def _probe(at: Any, name: str, *arguments: Any, flag: str = _FLAG) -> ast.If:
    function = ast.Attribute(ast.Name(_PROBES, ast.Load()), name, ast.Load())
    call = ast.Call(function, [ast.Constant(each) for each in arguments], [])
    probe = ast.If(ast.BoolOp(ast.And(), [flag_test(flag), call]), [ast.Pass()], [])
    for part in ast.walk(probe):
        vars(part).update(lineno=at.lineno, end_lineno=at.lineno, col_offset=0, end_col_offset=0)
    return probe


def _first(probe: ast.stmt, body: list[Any], has_head: bool) -> list[Any]:
    """A docstring and the imports from `__future__` must stay in front."""
    head = 0
    for node in body if has_head else ():
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_text or getattr(node, "module", None) == "__future__"):
            break
        head += 1
    return [*body[:head], probe, *body[head:]]
