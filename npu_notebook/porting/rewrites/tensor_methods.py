"""`.cuda()` and `.is_cuda`, on torch's objects and on others."""

import ast
from collections.abc import Iterator

from npu_notebook.catalog.cuda_libraries import OWN_CUDA_METHOD
from npu_notebook.catalog.devices import spells_device
from npu_notebook.porting.dataflow.objects import OWN, TORCH, UNKNOWN
from npu_notebook.porting.dataflow.words import names_a_device, names_an_index, names_options
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import argument, is_simple, last_name, string, unpacks
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.program import Program

_RULE, _CHECK = "torch.Tensor.cuda", "torch.Tensor.is_cuda"
_NEEDS_NO_BRACKETS = (
    ast.If,
    ast.IfExp,
    ast.Assert,
    ast.Assign,
    ast.BoolOp,
    ast.Return,
    ast.While,
    ast.Call,
    ast.keyword,
)
_OTHER_LIBRARY = "The object may come from another library and have no .npu(), so it is moved with .to()."
_UNKNOWN_ARGUMENT = "A module's .npu() takes only an index. If this gives a device, write .to()."
_ALIAS = "With this second name, .npu() works on the project's objects as it does on tensors."


def own_methods(program: Program) -> Iterator[ScanFinding]:
    """A class with a `cuda` method gets `npu` too, so a call is right whoever the object belongs to."""
    for method in program.project.objects.members("cuda") if "cuda" in program.names.bindings else ():
        owner = program.parents[method]
        if program.project.program(method) is not program:
            continue
        if not program.names.bindings_in(owner, "npu"):
            code, spot = program.code(method), program.first_line(method)
            line = code.lines[method.lineno - 1]
            end, indent = code.end_of_line(method.end_lineno or 1), line[: len(line) - len(line.lstrip())]
            edit = Edit(end, end, f"{code.line_end * 2}{indent}npu = cuda")
            yield program.finding(spot, _RULE, "exact", _ALIAS, [edit], before="def cuda", after="npu = cuda")


def cuda_calls(program: Program) -> Iterator[ScanFinding]:
    for node in _attributes(program, "cuda"):
        if call := program.call_of(node):
            yield _moved(program, node, call)
        elif program.project.objects.owner(node.value) == TORCH:  # move = x.cuda
            edits = [] if program.portable else [program.rename(node, "npu")]
            yield program.finding(program.last_part(node), _RULE, "approximate", _UNKNOWN_ARGUMENT, edits)


def _moved(program: Program, node: ast.Attribute, call: ast.Call) -> ScanFinding:
    project, spot, device = program.project, program.last_part(node), argument(call, 0, "device")
    owner = project.objects.owner(node.value)
    is_super = last_name(getattr(node.value, "func", None)) == "super"
    given = _kind_of_argument(program, device)
    if owner != TORCH and project.objects.members("cuda") and not (is_super and given.endswith("device")):
        return _moved_by_name(program, node, is_doubtful=given.endswith("device") and owner != OWN)
    if (text := string(device)) is not None and not spells_device(text) and not text.startswith("npu"):
        return program.finding(spot, _RULE, "approximate", "This is not a CUDA device, so .cuda() refuses it.")
    is_foreign = owner not in (TORCH, OWN) and (owner != UNKNOWN or bool(OWN_CUDA_METHOD & project.packages))
    has_others = len(call.args) > 1 or any(isinstance(each, ast.Starred) for each in call.args)
    if not (program.portable or is_foreign) and (
        has_others or given in ("nothing", "index", "optional index", "unknown")
    ):
        note = _UNKNOWN_ARGUMENT if given == "unknown" and owner != TORCH else ""
        edits = [program.rename(node, "npu")]
        return program.finding(spot, _RULE, "approximate" if note else "exact", note, edits, needs=["torch_npu"])
    if has_others or (unpacks(call) and not device) or given == "unknown":
        return program.finding(spot, _RULE, "approximate", "Write .to(device), with these arguments.")
    if last_name(node.value) == "self" and any(getattr(each, "name", "") == "to" for each in program.ancestors(node)):
        return program.finding(spot, _RULE, "approximate", "Here .to() would call itself. Write super().to(device).")
    edits, default = [program.rename(node, "to")], program.device_type(call)
    if device is None:
        opening = spot.code.text.index("(", spot.end) + 1
        edits.append(Edit(opening, opening, f"{default}, " if call.keywords else default))
    elif given == "nothing":
        edits.append(program.replace(device, default))
    elif given.startswith("optional"):  # .cuda(None) moves, and .to(None) does not
        start = program.span(device)[0]
        edits.append(Edit(start, start, f"{default} if {program.text(device)} is None else "))
    needs = program.device_needs if len(edits) > 1 or not program.portable else ()
    note = _OTHER_LIBRARY if is_foreign else ""
    if len(edits) > 1:
        spot = Spot(spot.code, spot.start, program.span(call)[1])
    return program.finding(spot, _RULE, "approximate" if is_foreign else "exact", note, edits, needs=needs)


def _moved_by_name(program: Program, node: ast.Attribute, is_doubtful: bool) -> ScanFinding:
    """Where the object may be the project's own, which may have no `to`."""
    spot, start = program.last_part(node), program.span(node)[0]
    edits = [program.rename(node, "npu")]
    if program.portable:
        edits = [Edit(start, start, "getattr("), Edit(spot.start, spot.end, f", {program.accelerator})")]
    if is_doubtful:
        needs = program.device_needs
        return program.finding(spot, _RULE, "approximate", _UNKNOWN_ARGUMENT, edits, needs=needs, action="review")
    return program.finding(spot, _RULE, "exact", "", edits, needs=program.device_needs)


def _kind_of_argument(program: Program, value: ast.expr | None) -> str:
    """`nothing`, `index`, `device` or `unknown`. The middle two start with `optional` if they may be None."""
    if value is None or isinstance(value, ast.Constant):
        constant = getattr(value, "value", None)
        return "nothing" if constant is None else {str: "device"}.get(type(constant), "index")
    name = (
        last_name(value.func if isinstance(value, ast.Call) else value) or string(getattr(value, "slice", None)) or ""
    )
    is_index = names_an_index(name) or name in ("current_device", "get_device") or isinstance(value, ast.BinOp)
    if program.project.strings.is_spelled(value) or isinstance(value, ast.JoinedStr):
        is_index = False
    elif not (is_index or names_a_device(name) or is_simple(value)):
        return "unknown"
    kind = "index" if is_index else "device"
    return f"optional {kind}" if is_simple(value) and program.project.objects.may_be_none(value) else kind


def is_cuda_checks(program: Program) -> Iterator[ScanFinding]:
    objects = program.project.objects
    for node in _attributes(program, "is_cuda"):
        owner = objects.owner(node.value)
        if program.call_of(node) or (owner == OWN and (objects.has_own_is_cuda or last_name(node.value) == "self")):
            continue
        is_options = owner != TORCH and names_options(last_name(node.value))
        if extension := program.guards.extension_behind(node):
            yield program.guarding(node, _CHECK, extension)
        elif is_options and objects.has_own_is_cuda:
            continue
        elif owner == TORCH or (owner == UNKNOWN and not (is_options or _others_have_is_cuda(program))):
            edits = _portable_check(program, node) if program.portable else [program.rename(node, "is_npu")]
            yield program.finding(node, _CHECK, "exact", "", edits, needs=program.device_needs)
        elif owner in (OWN, UNKNOWN) and is_simple(node.value):
            start, end = program.span(node)
            other = f"getattr({program.text(node.value)}, {program.quoted('is_npu', node)}, False)"
            note = "The object may not be a tensor, so the edit checks both attributes."
            yield program.finding(
                node, _CHECK, "exact", note, [Edit(start, start, "("), Edit(end, end, f" or {other})")]
            )
        else:
            yield program.finding(
                node, _CHECK, "approximate", "The object may not be a tensor. If it is, write .is_npu."
            )


def _others_have_is_cuda(program: Program) -> bool:
    return program.project.objects.has_own_is_cuda or bool(OWN_CUDA_METHOD & program.project.packages)


def _portable_check(program: Program, node: ast.Attribute) -> list[Edit]:
    test, start = f"device.type == {program.accelerator}", program.span(node)[0]
    if isinstance(program.parents[node], _NEEDS_NO_BRACKETS):
        return [program.rename(node, test)]
    return [Edit(start, start, "("), program.rename(node, test + ")")]


def _attributes(program: Program, name: str) -> Iterator[ast.Attribute]:
    """Those that are read from an object, not from a module such as torch or numba."""
    for node in program.attributes(name):
        if not program.guards.has_npu_branch(node):
            api = program.names.api(node)
            if api is None or (api.partition(".")[0] != "torch" and (name != "cuda" or program.call_of(node))):
                yield node
