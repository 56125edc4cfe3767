"""Everything that a rewrite may ask about the code, and the means to state a finding."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from npu_notebook.catalog.chips import Chip
from npu_notebook.catalog.rules import Status
from npu_notebook.porting.dataflow.flow import Flow
from npu_notebook.porting.dataflow.guards import Guards
from npu_notebook.porting.dataflow.objects import Objects
from npu_notebook.porting.dataflow.outside import Outside
from npu_notebook.porting.dataflow.slots import Slots
from npu_notebook.porting.dataflow.sources import Sources
from npu_notebook.porting.dataflow.strings import Strings
from npu_notebook.porting.edits import Edit, apply
from npu_notebook.porting.findings import Action, Need, ScanFinding, excerpt
from npu_notebook.porting.parsing.names import bound_name
from npu_notebook.porting.parsing.source import Source
from npu_notebook.porting.parsing.syntax import Code, Spot
from npu_notebook.porting.parsing.torch_uses import TorchUses
from npu_notebook.redaction import redact

Style = Literal["ascend", "portable"]
STYLES: tuple[Style, ...] = ("ascend", "portable")


class Helped(NamedTuple):
    """A call that a run has worked around."""

    file: str
    line: int
    source: str
    operator: str
    entry: str
    """Its signature, as `used.py` has it."""
    in_float32: bool


@dataclass(frozen=True)
class Options:
    chip: Chip
    style: Style = "ascend"
    helped: tuple[Helped, ...] = ()
    float32: bool = False


class Program(Source):
    """What a rewrite gets: one source, and what is known of its project."""

    def __init__(self, file: str, codes: Sequence[Code], options: Options, kind: str, project: Project) -> None:
        super().__init__(file, codes, kind)
        self.chip, self.portable, self.project = options.chip, options.style == "portable", project
        self.options = options

    @property
    def guards(self) -> Guards:
        return self.project.guards[self]

    @property
    def torch_uses(self) -> TorchUses:
        return self.project.imports.torch_uses(self)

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

    def guarding(self, test: ast.AST, rule: str, extension: str) -> ScanFinding:
        note = (
            f"This check guards {extension}, which looks like CUDA code. It is not changed, so it is False on the NPU."
        )
        return self.finding(
            test, rule, "approximate", f"{note} Check that the other branch works, or port {extension}."
        )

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
    ) -> ScanFinding:
        """With edits it is a rewrite. Without them it needs a manual change. `before` defaults to the text there."""
        spot = where if isinstance(where, Spot) else self.spot(where)
        code, line = spot.code, spot.code.line_at(spot.start)
        start, end = min([spot.start, *(e.start for e in edits)]), max([spot.end, *(e.end for e in edits)])
        text = code.text[start:end]
        if after is None:
            after = apply(text, (Edit(e.start - start, e.end - start, e.text) for e in edits)) if edits else ""
        return ScanFinding(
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


class Project(Sources[Program]):
    """Its programs, and what is known about the values that pass between them."""

    def __init__(
        self, files: Iterable[tuple[str, Sequence[Code], str]], options: Options, given: frozenset[str]
    ) -> None:
        """Each file is a name, its cells and its kind."""
        super().__init__([Program(name, codes, options, kind, self) for name, codes, kind in files], given)
        self.slots = Slots(self)
        self.objects = Objects(self.slots)
        self.flow = Flow(self.objects)
        self.outside = Outside(self.flow)
        self.guards: dict[Source, Guards] = {}
        self.guards.update({program: Guards(program, self.slots, self.guards) for program in self.programs})
        self.strings = Strings(self.flow, self.outside)

    def release(self) -> None:
        """Its parts refer to each other. Parting them frees the trees at once, which is much faster than collecting."""
        for program in self.programs:
            vars(program.names).clear()
            vars(program).clear()
        self.guards.clear()
        vars(self.strings).clear()
        vars(self).clear()

    @functools.cached_property
    def packages(self) -> set[str]:
        return {package for program in self.programs for package in program.names.packages}

    @functools.cached_property
    def names_cuda(self) -> bool:
        return any(program.mentions(".cuda") for program in self.programs) or bool(self.strings.rewritten)

    @functools.cached_property
    def folders_with_cuda(self) -> set[str]:
        """Hydra takes `device: cuda` for the file `device/cuda.yaml`."""
        paths = (Path(program.path) for program in self.programs if program.kind != "python")
        return {path.parent.name for path in paths if path.stem == "cuda"}

    @functools.cached_property
    def saves_checkpoints(self) -> bool:
        return any(self.program(call).names.api(call.func) == "torch.save" for call in self.calls("save"))
