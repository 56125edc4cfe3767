"""The lines that rewritten code relies on, such as `import torch_npu`, and where they go."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from npu_notebook.porting.edits import Edit
from npu_notebook.porting.findings import SUBSTITUTES_FOLDER, Need, ScanFinding
from npu_notebook.porting.parsing.syntax import Code
from npu_notebook.porting.program import Program


@dataclass(frozen=True)
class Header:
    cells: frozenset[int | None]
    """Those whose edits it serves."""
    cell: int | None
    offset: int
    lines: tuple[tuple[Need, str], ...]
    """Each missing line, with its indentation and its line end."""

    def edit(self, needs: Collection[Need]) -> Edit | None:
        text = "".join(line for need, line in self.lines if need in needs)
        return Edit(self.offset, self.offset, text) if text else None


def header_for(program: Program, findings: Sequence[ScanFinding]) -> Header | None:
    """Under the first import of torch if that comes before every edit, else above the first code."""
    rank = {code.cell.number: index for index, code in enumerate(program.codes)}  # a kernel's are not in order
    needing = (finding for finding in findings if finding.needs)
    first = min(needing, key=lambda finding: (rank[finding.cell], finding.line or 0), default=None)
    if first is None:
        return None
    top_level = [(code, statement) for code in program.codes for statement in code.statements]
    start = rank[first.cell], first.line or 0
    early = [(code, node) for code, node in top_level if (rank[code.cell.number], node.lineno) < start]
    bound = {alias.asname or alias.name for _, node in early if isinstance(node, ast.Import) for alias in node.names}
    imports_torch = [(code, node) for code, node in early if _binds_torch(program, node)]
    lines: dict[Need, str] = {} if "contextlib" in bound else {"contextlib": "import contextlib"}
    if not imports_torch:
        lines["torch"] = "import torch" if program.torch == "torch" else f"import torch as {program.torch}"
    # A file that only says `device = "npu"` need not import anything.
    imported = [program.names.imported(alias).partition(".")[0] for alias in program.nodes(ast.alias)]
    if "torch_npu" not in imported and "torch" in imported:
        lines["torch_npu"] = "import torch_npu"
    if program.accelerator not in program.names.bindings:
        lines["accelerator"] = f"{program.accelerator} = {program.accelerator_query}"
    if any("workarounds" in finding.needs for finding in findings):
        prefix = program.project.imports.place_for(program, SUBSTITUTES_FOLDER)[0]
        lines["workarounds"] = f"from {prefix} import workarounds as _npu_workarounds"

    others = [(code, node) for code, node in early if _mentions_torch(program, node)]
    if anchors := imports_torch or ([] if program.portable else others):
        code, node = anchors[0]
        offset, pattern = code.end_of_line(node.end_lineno or 1), "{end}{indent}{line}"
    else:
        code = next(code for code in program.codes if code.cell.number == first.cell)
        node = _first_code(code)
        line = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
        offset, pattern = code.line_starts[line - 1], "{indent}{line}{end}"
    text = code.lines[node.lineno - 1]
    parts = {"end": code.line_end, "indent": text[: len(text) - len(text.lstrip())]}
    spelled = tuple((need, pattern.format(line=line, **parts)) for need, line in lines.items())
    return Header(frozenset(code.cell.number for code in program.codes), code.cell.number, offset, spelled)


def _binds_torch(program: Program, node: ast.stmt) -> bool:
    aliases = node.names if isinstance(node, ast.Import) else []
    names = [
        alias.asname or "torch"
        for alias in aliases
        if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname)
    ]
    return program.torch in names


def _mentions_torch(program: Program, node: ast.stmt) -> bool:
    aliases = node.names if isinstance(node, ast.Import | ast.ImportFrom) else []
    return any(program.names.imported(alias).partition(".")[0] == "torch" for alias in aliases)


def _first_code(code: Code) -> ast.stmt:
    """A docstring and `from __future__` must stay first."""
    statements = code.statements or code.tree.body
    docstring = ast.get_docstring(ast.Module(statements, [])) is not None
    rest = [node for node in statements[docstring:] if getattr(node, "module", "") != "__future__"]
    return (rest or statements)[0]
