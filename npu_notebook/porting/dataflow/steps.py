"""The places that a value passes through, and where it can end."""

from __future__ import annotations

import ast
import enum
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from npu_notebook.porting.parsing.syntax import Spot

_NEAR_STEPS = 8
Item = TypeVar("Item", bound=Hashable)


class Destination(enum.Enum):
    """Where a value ends up."""

    DEVICE = "torch takes it as a device or a tensor type"
    BACKEND = "torch takes it as a distributed backend"
    LIBRARY = "code that was not scanned takes it as a device"
    NEIGHBOUR = "a module of the project that was not scanned takes it"
    FOREIGN = "a library that has no NPU support takes it"
    PATH = "it becomes part of a path or a name"
    UNSEEN = "the scanned files do not show where it goes"

    __hash__ = object.__hash__  # Enum's own is written in Python, and these are looked up very often


class Slot(NamedTuple):
    """A variable, whose scope is a function or a module. Or, with a text as the scope, a name of the whole project."""

    scope: Hashable
    name: str

    @classmethod
    def field(cls, name: str) -> Slot:
        """Every attribute, key, option and environment variable of that name."""
        return cls("field", name)

    @classmethod
    def given(cls, name: str) -> Slot:
        """What a launcher or a settings file gives under that name. It may become a field or an argument."""
        return cls("given", name.lstrip("-+").replace("-", "_"))

    @classmethod
    def result(cls, function: str) -> Slot:
        return cls("result", function)


ARGV = Slot.field("argv")
"""The words of a command line that no option names."""


@dataclass(frozen=True)
class Keys:
    """The keys of the table that `table` gives."""

    table: Step


@dataclass(frozen=True)
class Comparison:
    """The value is compared with `other`, or looked up in it. Both sides must spell a device alike."""

    other: Step


@dataclass(frozen=True)
class Argument:
    """What is passed at a position, or by a keyword, to a definition or to every function with a name."""

    function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef | str
    where: int | str


@dataclass(frozen=True)
class Returned:
    """One item of the tuple that a function returns."""

    function: str
    position: int


@dataclass(frozen=True, eq=False)
class Setting:
    """A value or a key, outside Python's syntax, that is spelled like a CUDA device or backend."""

    spot: Spot
    text: str
    is_key: bool


Step = ast.AST | Setting | Slot | Keys | Comparison | Argument | Returned | Destination


def closure(starts: Iterable[Item], edges: Mapping[Item, Iterable[Item]]) -> set[Item]:
    """The starts, and all that the edges lead to from them."""
    found = set(starts)
    waiting = list(found)
    for step in waiting:
        for following in edges.get(step, ()):
            if following not in found:
                found.add(following)
                waiting.append(following)
    return found


def nearby(starts: Iterable[Item], edges: Mapping[Item, Iterable[Item]]) -> set[Item]:
    """The part of the closure that is a few statements away. Further on, a value has often become something else."""
    edge = set(starts)
    found = set(edge)
    for _ in range(_NEAR_STEPS):
        edge = {following for step in edge for following in edges.get(step, ())} - found
        found |= edge
    return found
