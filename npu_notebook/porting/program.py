"""Everything that a rewrite may ask about the code, and the means to state a finding."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from npu_notebook.catalog.chips import Chip
from npu_notebook.catalog.rules import Status
from npu_notebook.porting.dataflow.guards import Guards
from npu_notebook.porting.edits import Edit, apply
from npu_notebook.porting.findings import Action, Finding, Need, excerpt
from npu_notebook.porting.parsing.index import Index, last_name
from npu_notebook.porting.parsing.names import Names, bound_name
from npu_notebook.porting.parsing.syntax import Code
from npu_notebook.porting.parsing.torch_uses import TorchUses
from npu_notebook.redaction import redact

if TYPE_CHECKING:
    from npu_notebook.porting.project import Project

Style = Literal["ascend", "portable"]
STYLES: tuple[Style, ...] = ("ascend", "portable")


@dataclass(frozen=True)
class Options:
    chip: Chip
    style: Style = "ascend"


@dataclass(frozen=True)
class Spot:
    """A stretch of a cell."""

    code: Code
    start: int
    end: int


class Program(Index):
    """The cells that share a namespace, or one launcher or settings file."""

    project: Project
    """Set by the project that it becomes part of."""

    def __init__(self, file: str, codes: Sequence[Code], options: Options, kind: str = "python") -> None:
        super().__init__(codes)
        self.file, self.chip, self.portable = file, options.chip, options.style == "portable"
        self.names = Names(self)
        self.kind = kind
        written = codes[0].written_file if codes else ""
        self.path = os.path.abspath(os.path.join(os.path.dirname(file), written) if written else file or "cells")
        """Where an import would find it."""
        self.guards = Guards(self)
        self._mentioned: dict[str, bool] = {}

    @functools.cached_property
    def torch_uses(self) -> TorchUses:
        return TorchUses(self.names, self.project.imports.names_from_project(self))

    @functools.cached_property
    def source(self) -> str:
        """All its text, for a quick look before a slow search."""
        return "\n".join(code.text for code in self.codes)

    def mentions(self, word: str) -> bool:
        if word not in self._mentioned:
            self._mentioned[word] = word in self.source
        return self._mentioned[word]

    @functools.cached_property
    def torch(self) -> str:
        """What this code calls torch."""
        imports = [alias for alias in self.nodes(ast.alias) if isinstance(self.parents[alias], ast.Import)]
        names = [bound_name(a) for a in imports if a.name == "torch" or (a.name.startswith("torch.") and not a.asname)]
        return "torch" if "torch" in names or not names else names[0]

    @functools.cached_property
    def accelerator(self) -> str:
        """The name of the constant that holds the device type in portable code."""
        name = "ACCELERATOR"
        while not all(
            self.is_accelerator_query(self.names.assigned(binding)) for binding in self.names.bindings.get(name, ())
        ):
            name = f"TORCH_{name}"
        return name

    @property
    def accelerator_query(self) -> str:
        """With no accelerator it gives what the code said before."""
        return f'getattr({self.torch}.accelerator.current_accelerator(), "type", "cuda")'

    def is_accelerator_query(self, node: ast.AST | None) -> bool:
        return isinstance(node, ast.Call) and self.text(node).replace("'", '"') == self.accelerator_query

    def device_type(self, node: ast.AST) -> str:
        """The expression for the device type, as it can be written beside `node`."""
        return self.accelerator if self.portable else self.quoted("npu", node)

    @property
    def device_needs(self) -> tuple[Need, ...]:
        return ("torch", "accelerator") if self.portable else ("torch_npu",)

    def quoted(self, text: str, node: ast.AST) -> str:
        """In the cell's usual quotes, or those that an enclosing f-string leaves free."""
        enclosing = next((above for above in self.ancestors(node) if isinstance(above, ast.JoinedStr)), None)
        single = self.text(enclosing).endswith('"') if enclosing else self.code(node).prefers_single_quotes
        return f"'{text}'" if single else f'"{text}"'

    def name_given_to(self, value: ast.AST) -> str | None:
        """`a`, for the value in `a = value` or in `f(a=value)`."""
        match self.parents[value]:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                return last_name(target)
            case ast.keyword(arg=name):
                return name
        return None

    def replace(self, node: ast.AST, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def last_part(self, node: ast.Attribute) -> Spot:
        """`.cuda`, for `a.b.cuda`."""
        code, end = self.code(node), self.span(node)[1]
        return Spot(code, code.text.rindex(".", 0, end), end)

    def first_line(self, statement: ast.stmt) -> Spot:
        code = self.code(statement)
        return Spot(code, code.span(statement)[0], code.end_of_line(statement.lineno))

    def rename(self, node: ast.Attribute, name: str) -> Edit:
        end = self.span(node)[1]
        return Edit(end - len(node.attr), end, name)

    def guarding(self, test: ast.AST, rule: str, extension: str) -> Finding:
        note = (
            f"This check guards {extension}, which looks like CUDA code. It is not changed, so it is False on the NPU."
        )
        return self.finding(
            test, rule, "approximate", f"{note} Check that the other branch works, or port {extension}."
        )

    def spot(self, node: Any) -> Spot:
        """For `a.b.cuda`, only `.cuda`, if that lies on a later line."""
        code = self.code(node)
        start, end = code.span(node)
        if isinstance(node, ast.Attribute) and node.lineno != node.end_lineno:
            start = end - len(node.attr)
        return Spot(code, start, end)

    def finding(
        self,
        where: ast.AST | Spot,
        rule: str,
        status: Status,
        note: str,
        edits: Sequence[Edit] = (),
        *,
        needs: Sequence[Need] = (),
        action: Action | None = None,
        before: str | None = None,
        after: str | None = None,
    ) -> Finding:
        """With edits it is a rewrite. Without them it needs a manual change. `before` defaults to the text there."""
        spot = where if isinstance(where, Spot) else self.spot(where)
        code, line = spot.code, spot.code.line_at(spot.start)
        start, end = min([spot.start, *(e.start for e in edits)]), max([spot.end, *(e.end for e in edits)])
        text = code.text[start:end]
        if after is None:
            after = apply(text, (Edit(e.start - start, e.end - start, e.text) for e in edits)) if edits else ""
        return Finding(
            file=self.file,
            cell=code.cell.number,
            line=line,
            source=excerpt(code.lines[line - 1]),
            rule=rule,
            status=status,
            before=excerpt(text if before is None else before),
            after=excerpt(after),
            note=redact(note),
            action=action or ("rewrite" if edits else "review"),
            edits=tuple(edits),
            needs=tuple(needs),
        )
