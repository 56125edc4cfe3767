"""Edits to a call: its arguments, or the call as a whole."""

import ast
import re

from npu_notebook.catalog.rules import Rule
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.parsing.index import string
from npu_notebook.porting.program import Program

EMPTY_BLOCK = "contextlib.nullcontext()"
_OPENING = re.compile(r"#.*|\(")


def holds_cuda(program: Program, call: ast.Call) -> bool:
    """Whether its arguments have edits of their own, which would overlap."""
    return any("cuda" in program.text(given) for given in (*call.args, *call.keywords))


def without_marker(program: Program, call: ast.Call | None) -> list[Edit]:
    """NVTX raises where torch has no CUDA. Arguments that do something of their own need a manual change."""
    if call is None or sum(isinstance(node, ast.Call) for node in ast.walk(call)) > 1:
        return []
    text = {ast.Expr: "pass", ast.withitem: EMPTY_BLOCK}.get(type(program.parents[call]))
    return [program.replace(call, text)] if text and not holds_cuda(program, call) else []


def first_argument(program: Program, call: ast.Call) -> Edit:
    """The device's type, before any other."""
    text, start = program.code(call).text, program.span(call.func)[1]
    opening = next(found.start() for found in _OPENING.finditer(text, start) if found[0] == "(")
    comma = ""
    if call.args or call.keywords:
        comma = "," if text[opening + 1] in "\r\n" else ", "
    return Edit(opening, opening + 1, f"({program.device_type(call)}{comma}")


def one_more_argument(program: Program, call: ast.Call, text: str) -> Edit:
    code, closing = program.code(call), program.span(call)[1] - 1
    given = [*call.args, *call.keywords]
    if not given:
        return Edit(closing, closing, text)
    end = max(program.span(each)[1] for each in given)
    between = re.sub(r"#.*", "", code.text[end:closing])
    if ")" not in between:
        return Edit(end, end, f", {text}")
    return Edit(closing, closing, text if "," in between else f", {text}")  # the last argument is in brackets


def by_position(program: Program, rule: Rule, call: ast.Call | None, target: str) -> list[Edit]:
    """torch.accelerator, and some of torch_npu, have another name for the first parameter."""
    first = next((parameter.name for parameter in rule.parameters if parameter.position == 0), "device")
    is_renamed = first != "device" or rule.action == "special" or target.startswith("torch.accelerator.")
    if not (is_renamed and call and not call.args and call.keywords and call.keywords[0].arg in (first, "device")):
        return []
    start = program.span(call.keywords[0])[0]
    return [Edit(start, program.code(call).text.index("=", start) + 1, "")]


def with_hf32(program: Program, call: ast.Call | None, torch: str) -> list[Edit]:
    precision = string(call.args[0]) if call and call.args else None
    if call is None or precision is None or program.portable or not isinstance(program.parents[call], ast.Expr):
        return []
    end = program.span(call)[1]
    return [Edit(end, end, f"; {torch}.npu.matmul.allow_hf32 = {precision != 'highest'}")]
