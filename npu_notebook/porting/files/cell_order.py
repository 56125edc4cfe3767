"""An order in which a kernel's cells work. A front end does not say where a cell stands."""

import ast
import builtins
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass
class Names:
    """The notebook's variables that some code uses."""

    needed: set[str] = field(default_factory=set)
    """Read before the code has bound them."""
    bound: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    """As by `model.cuda()` or `settings["lr"] = 1`."""
    when_called: dict[str, set[str]] = field(default_factory=dict)
    """What each of its functions and classes reads."""

    @classmethod
    def of(cls, python: str) -> "Names":
        names = cls()
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            names._visit(ast.parse(python))
        return names

    def _visit(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                self.bound.add(name)
            case ast.Name(name):
                self.needed |= {name} - self.bound
            case ast.alias(name, other):
                self.bound.add(other or name.partition(".")[0])
            case ast.AugAssign(ast.Name(name)):
                self.needed |= {name} - self.bound
            case ast.Expr(ast.Call(ast.Attribute(owner))) | ast.Attribute(owner, _, ast.Store()):
                self.changed |= Names._read_in(owner)
            case ast.Subscript(owner, _, ast.Store()):
                self.changed |= Names._read_in(owner)
        for child in self._parts(node):
            self._visit(child)

    def _parts(self, node: ast.AST) -> Iterator[ast.AST]:
        """In the order in which they run."""
        if isinstance(node, _SCOPES):
            yield from (*node.decorator_list, *getattr(node, "bases", ()))
            inner = [each for each in ast.walk(node) if isinstance(getattr(each, "ctx", None), ast.Store)]
            own = {getattr(each, "id", "") for each in inner} | {getattr(each, "arg", "") for each in ast.walk(node)}
            self.bound.add(node.name)
            self.when_called[node.name] = Names._read_in(node) - own
        elif isinstance(node, ast.Assign):
            yield from (node.value, *node.targets)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            yield from reversed(list(ast.iter_child_nodes(node)))
        else:
            yield from ast.iter_child_nodes(node)

    @staticmethod
    def _read_in(node: ast.AST) -> set[str]:
        return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def needs_of(cell: Names, everyone: Sequence[Names]) -> set[str]:
    """With what the functions that it may call read."""
    called = {name: reads for each in (*everyone, cell) for name, reads in each.when_called.items()}
    found = set(cell.needed)
    while more := {read for name in found for read in called.get(name, ())} - found:
        found |= more
    return cell.needed | (found - cell.bound)


def working_order(cells: dict[int, Names]) -> list[int]:
    """`cells` is in the order of their first runs, by the numbers of their latest.

    That order holds, except that a cell waits for the one that makes a variable for it, and for one that had changed
    such a variable by its latest run. So a cell that was put in later finds its place.
    """
    needs = {number: needs_of(names, list(cells.values())) for number, names in cells.items()}
    left, order = list(cells), []
    bound_last = {name: number for number in sorted(cells) for name in cells[number].bound - needs[number]}
    # A name that no cell can bind first, such as a built-in one that is bound anew, is not waited for.
    missing = {name for number, names in cells.items() for name in names.bound - needs[number]} - {*dir(builtins)}
    while left:
        ready = [number for number in left if not needs[number] & missing] or left[:1]
        chosen = ready[0]
        for other in ready[1:]:
            changed = {name for name in cells[other].changed if bound_last.get(name, 0) < other}
            if other < chosen and needs[chosen] & (cells[other].bound | changed):
                chosen = other
        order.append(chosen)
        left.remove(chosen)
        missing -= cells[chosen].bound
    return order
