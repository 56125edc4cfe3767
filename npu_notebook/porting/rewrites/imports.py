"""Imports of CUDA-only packages. One that has a substitute is pointed at a copy of it."""

import ast
import os
from collections.abc import Iterator
from dataclasses import replace

from npu_notebook.catalog.optional_imports import Need, need_on_line
from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.catalog.substitutes import names_in, provides
from npu_notebook.porting.edits import Edit, narrowed
from npu_notebook.porting.findings import SUBSTITUTES_FOLDER, ScanFinding
from npu_notebook.porting.parsing.magics import mask
from npu_notebook.porting.parsing.names import FUNCTIONS, bound_name
from npu_notebook.porting.parsing.source import Source
from npu_notebook.porting.program import Program
from npu_notebook.porting.rewrites.packages import KERNEL

_SUBSTITUTED = f"`port` writes a substitute that needs only torch_npu into {SUBSTITUTES_FOLDER}/, beside the code."
_NOT_CALLED = (
    "This file requires the package but does not call it. If a library needs it, a substitute does not help. "
    "If nothing does, remove the import."
)


def find(program: Program) -> Iterator[ScanFinding]:
    if not program.names.packages & {*CUDA_ONLY, "numba", "npu_notebook"}:
        return
    statements: list[ast.Import | ast.ImportFrom] = [*program.nodes(ast.Import), *program.nodes(ast.ImportFrom)]
    for statement in statements:
        by_package = {}
        for alias in statement.names:
            module = program.names.imported(alias)
            package = module.partition(".")[0]
            is_ours = package == "npu_notebook"
            if is_ours or package in CUDA_ONLY or f"{module}.".startswith("numba.cuda."):
                by_package[package] = module
        for package, module in by_package.items():
            if package == "npu_notebook":
                yield program.finding(statement, package, "approximate", "Ported code does not need this package.")
            elif not (program.project.imports.is_scanned(program, module) or _is_ported(program, statement)):
                yield _cuda_only(program, statement, package)


def _cuda_only(program: Program, statement: ast.Import | ast.ImportFrom, package: str) -> ScanFinding:
    rule, known = f"import {package}", CUDA_ONLY.get(package)
    advice = known.alternative if known else KERNEL
    if known and known.plain_from:
        return program.finding(statement, rule, "approximate", advice)
    missing = _not_provided(program, statement, package) if known and known.substitute else None
    need = _need(program, statement)
    if need == "optional" or (need == "needed" and missing != []):
        note = f"It is optional here. Check the code that runs without it. {advice}"
        # Under the transfer too, the program took its own path.
        return program.finding(statement, rule, "approximate", note, action="review" if missing is None else "none")
    if missing is None:
        return program.finding(statement, rule, "unsupported", advice)
    if missing:
        return program.finding(statement, rule, "unsupported", f"The substitute has no {', '.join(missing)}. {advice}")
    if isinstance(statement, ast.Import) and not _is_used(program, statement, package):
        return program.finding(statement, rule, "unsupported", f"{_NOT_CALLED} {advice}")
    prefix, folders = program.project.imports.place_for(program, SUBSTITUTES_FOLDER)
    edits = _redirected(program, statement, package, prefix)
    if not edits:
        return program.finding(statement, rule, "approximate", "Put this import on a line of its own, and port again.")
    needs = program.device_needs if program.portable else ()
    finding = program.finding(statement, rule, "approximate", _SUBSTITUTED, edits, needs=needs)
    return replace(finding, substitutes=tuple((os.path.join(each, SUBSTITUTES_FOLDER), package) for each in folders))


def _is_used(program: Program, statement: ast.Import, package: str) -> bool:
    aliases = (alias for alias in statement.names if alias.name.partition(".")[0] == package)
    return any(bound_name(alias) in program.names.reads for alias in aliases)


def _not_provided(program: Program, statement: ast.Import | ast.ImportFrom, package: str) -> list[str]:
    """The names that the import, or the code that uses it, wants and the substitute lacks."""
    wanted = set()
    for alias in statement.names:
        wanted.add(program.names.imported(alias).removesuffix(".*"))
        for node in program.names.reads.get(bound_name(alias), ()):
            while isinstance(program.parents[node], ast.Attribute):
                node = program.parents[node]
            wanted.add(program.names.api(node) or "")
    return sorted(name for name in wanted if name.partition(".")[0] == package and not provides(name))


def _redirected(program: Program, statement: ast.Import | ast.ImportFrom, package: str, prefix: str) -> list[Edit]:
    code, (start, end), old = program.code(statement), program.span(statement), program.text(statement)
    if isinstance(statement, ast.ImportFrom):
        new = old.replace(package, f"{prefix}.{package}", 1)
    else:
        new = "; ".join(_one_import(alias, package, prefix) for alias in statement.names)
    others = {alias.name.partition(".")[0] for alias in statement.names if isinstance(statement, ast.Import)} - {
        package
    }
    if others & CUDA_ONLY.keys():
        return []
    if not program.portable:
        return [narrowed(start, old, new)]
    indent = code.text[code.line_starts[statement.lineno - 1] : start]
    if indent.strip() or code.text[end : code.end_of_line(statement.end_lineno or 1)].lstrip().startswith(";"):
        return []
    step = "\t" if "\t" in indent else "    "
    lines = [f"if {program.accelerator} == {program.quoted('npu', statement)}:", step + new, "else:", step + old]
    return [Edit(start, end, (code.line_end + indent).join(lines))]


def _one_import(alias: ast.alias, package: str, prefix: str) -> str:
    renamed = f" as {alias.asname}" if alias.asname else ""
    if alias.name.partition(".")[0] != package:
        return f"import {alias.name}{renamed}"
    # A substitute imports its own submodules, so `import a.b` needs only `a`.
    *parents, last = alias.name.split(".") if alias.asname and names_in(alias.name) else [package]
    return f"from {'.'.join([prefix, *parents])} import {last}{renamed}"


def _is_ported(program: Program, statement: ast.stmt) -> bool:
    choice = program.parents[statement]
    return (
        isinstance(choice, ast.If)
        and statement in choice.orelse
        and any(SUBSTITUTES_FOLDER in program.text(line) for line in choice.body)
    )


def _need(program: Program, statement: ast.stmt) -> Need:
    """As the transfer judges it. A module's own import may be guarded where that module is imported."""
    if need := _guarded(program, statement):
        return need
    is_in_function = any(isinstance(above, FUNCTIONS) for above in program.ancestors(statement))
    importers = [] if is_in_function else program.project.imports.importers[program]
    is_optional = importers and all(_guarded(*importer) == "optional" for importer in importers)
    return "optional" if is_optional else "required"


def _guarded(program: Source, statement: ast.stmt) -> Need | None:
    if not any(isinstance(above, ast.Try | ast.With) for above in program.ancestors(statement)):
        return None
    return need_on_line(mask(program.code(statement).text)[0], statement.lineno, True)
