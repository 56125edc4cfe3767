"""CUDA's environment variables, in Python and in launchers."""

import ast
import re
from collections.abc import Iterator

from npu_notebook.catalog.environment import VARIABLES, Variable, translate_value
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.files.kinds import SETTINGS
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import last_name, string
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.program import Program
from npu_notebook.porting.settings.reading import is_commented, is_prose

_IN_SHELL = re.compile(
    rf"""(?P<spaced>\b(?i:(?:set_?)?env)[ \t]+)?\b(?P<name>{"|".join(VARIABLES)})\b
    (?:(?P<sign>["']?[ \t]*[:?]?=(?!=)|["']?:[ \t]|["']:|(?(spaced)[ \t](?=[ \t]*[^\s;&|)\#])|(?!)))
    (?P<whole>(?:(?<!\w=)[ \t]*)?(?:(?P<quote>["'])(?P<quoted>[^"'\r\n]*)(?P=quote)|(?P<bare>[^\s"';&|)\\]*))))?""",
    re.VERBOSE,
)
_BEFORE_AN_ASSIGNMENT = re.compile(r"(?:^|[;&|(!]|\b(?:export|env|ENV|RUN|do|then|else)\s)\s*(?:\w+=\S*\s+)*$")


def in_python(program: Program) -> Iterator[ScanFinding]:
    named = [(node, node.value) for node in program.texts if node.value in VARIABLES and not is_prose(program, node)]
    named += [(node, node.arg) for node in program.nodes(ast.keyword) if node.arg in VARIABLES]
    for node, name in named:
        variable = VARIABLES[name]
        if program.mentions(variable.ascend):
            continue
        value, start = _assigned(program, node), program.span(node)[0]
        text = string(value)
        new, difference = (None, variable.note) if text is None else translate_value(variable, text)
        if text is not None and new is None:
            edits = []
        elif program.portable:
            edits = _both(program, node, variable, value, new)
        else:
            start += program.text(node).find(name)
            edits = [Edit(start, start + len(name), variable.ascend)]
            if value is not None and new is not None and new != text:
                edits.append(program.replace(value, program.quoted(new, value)))
        yield _finding(program, program.spot(node), variable, difference, edits)


def read_by_name(program: Program) -> Iterator[ScanFinding]:
    """A key of that name in a settings file is renamed, and an attribute or a parameter may be what takes it."""
    for name in () if program.portable else sorted(VARIABLES.keys() & program.project.given):
        parameters = [node for node in program.names.bindings.get(name, ()) if isinstance(node, ast.arg)]
        for node in (*program.attributes(name), *parameters):
            note = f"In launchers and settings this is now {VARIABLES[name].ascend}. If it comes from there, rename it."
            yield program.finding(node, "os.environ", "approximate", note)


def in_lower_case(program: Program) -> Iterator[ScanFinding]:
    """A key that no code names is most likely put into the environment by a loop."""
    for name, variable in VARIABLES.items() if program.kind in SETTINGS else ():
        for found in re.finditer(rf"""(?m)^[ \t"']*({name.lower()})["']? ?[:=]""", program.source):
            if not any(other.mentions(found[1]) for other in program.project.programs if other.kind == "python"):
                yield _finding(program, Spot(program.codes[0], *found.span(1)), variable, "", [])


def in_launchers(program: Program) -> Iterator[ScanFinding]:
    for spot in program.project.readings[program].shell:
        for found in _IN_SHELL.finditer(spot.code.text, spot.start, spot.end):
            variable, start = VARIABLES[found["name"]], found.start("name")
            if program.mentions(variable.ascend) or is_commented(spot, start):
                continue
            group = "quoted" if found["quote"] else "bare"
            text = found[group]
            is_known = text is not None and not re.search("[${%`]", text) and (text or found.end() < spot.end)
            new, difference = translate_value(variable, text) if is_known else (text, variable.note)
            edits = [Edit(*found.span("name"), variable.ascend)]
            if is_known and new is None:
                edits = []
            elif program.portable:
                edits = _both_in_shell(program, spot, found, variable, new)
            elif new is not None and new != text:
                edits.append(Edit(*found.span(group), new))
            yield _finding(program, Spot(spot.code, start, found.end()), variable, difference, edits)


def _finding(program: Program, spot: Spot, variable: Variable, difference: str, edits: list[Edit]) -> ScanFinding:
    if not edits:
        note = f"Ascend reads {variable.ascend}: set that too. {difference}".strip()
        return program.finding(spot, "os.environ", "approximate", note)
    return program.finding(spot, "os.environ", "approximate" if difference else "exact", difference, edits)


def _both_in_shell(
    program: Program, spot: Spot, found: re.Match[str], variable: Variable, new: str | None
) -> list[Edit]:
    """A shell takes several assignments in a row."""
    start = found.start("name")
    before = spot.code.text[max(spot.start, spot.code.text.rfind("\n", 0, start) + 1, start - 300) : start]
    takes_one = program.kind not in ("shell", "python") or before.lstrip().startswith("%") or ".env" in program.file
    if takes_one or found["sign"] != "=" or "$(" in found[0] or not _BEFORE_AN_ASSIGNMENT.search(before):
        return []
    quote = found["quote"] or ""
    return [Edit(start, start, f"{variable.ascend}={quote}{new}{quote} ")]


def _both(program: Program, key: ast.AST, variable: Variable, value: ast.expr | None, new: str | None) -> list[Edit]:
    """Portable code sets Ascend's variable beside CUDA's."""
    if value is None:
        return []
    parent, name = program.parents[key], program.text(key).replace(variable.cuda, variable.ascend)
    if isinstance(parent, ast.Subscript) and new in (None, string(value)):
        start = program.span(parent)[0]
        return [Edit(start, start, f"{program.text(parent.value)}[{name}] = ")]
    if any(isinstance(node, ast.Call) and last_name(node.func) not in ("str", "join") for node in ast.walk(value)):
        return []
    text = program.text(value) if new is None else program.quoted(new, value)
    start = program.span(key if isinstance(key, ast.keyword) or isinstance(parent, ast.Dict) else parent)[0]
    if isinstance(key, ast.keyword):
        return [Edit(start, start, f"{variable.ascend}={text}, ")]
    if isinstance(parent, ast.Dict):
        return [Edit(start, start, f"{name}: {text}, ")]
    if isinstance(parent, ast.Subscript):
        return [Edit(start, start, f"{program.text(parent.value)}[{name}] = {text}; ")]
    if isinstance(program.parents[parent], ast.Expr):
        return [Edit(start, start, f"{program.text(parent.func)}({name}, {text}); ")]
    return []


def _assigned(program: Program, key: ast.AST) -> ast.expr | None:
    """The value that the variable is set to."""
    if isinstance(key, ast.keyword):
        return key.value
    match parent := program.parents[key]:
        case ast.Call(func=function, args=[_, value]) if last_name(function) in ("setdefault", "putenv", "setenv"):
            return value
        case ast.Dict(keys=keys, values=values) if key in keys:
            return values[keys.index(key)]
    statement = program.parents[parent]
    return statement.value if isinstance(statement, ast.Assign) and statement.targets == [parent] else None
