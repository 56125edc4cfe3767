"""Strings in Python that are CUDA devices, backends or tensor types."""

import ast
import re
from collections.abc import Iterator

from npu_notebook.catalog.device_checks import is_check, operands
from npu_notebook.catalog.devices import ASCEND_WORDS
from npu_notebook.porting.dataflow.candidates import BACKEND, DEVICE, Candidate
from npu_notebook.porting.dataflow.steps import Keys
from npu_notebook.porting.edits import Edit, narrowed
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import is_simple, last_name, string
from npu_notebook.porting.program import Program

UNSURE = "This may be a device, but its use is not in the scanned files. If it is one, write npu."
FOREIGN = (
    "The library that receives this has no NPU support. Give it the CPU, or find an equivalent library for Ascend."
)
LIKELY = "It looks like a device, but the scanned files do not show that it is passed to torch."
_BY_HAND = "This names CUDA in a form that must be changed by hand."
_EITHER = (
    "The value that this checks can come from outside the code, so the check now accepts both the CUDA name and the "
    "Ascend name."
)
_OUTSIDE = "This value can also be given from outside the code. Give Ascend's name there too."
_KEY = "A device is looked up in this table, so its key changes too."
_UNSEEN_KEY = "This table's use is not in the scanned files. If a device is looked up in it, add an entry for npu."
_SAVED = "A checkpoint that is saved on the NPU says npu here. Add the same entry under npu."
# Not inside a name, such as the field in "cuda:{cuda_id}".
_WORD = re.compile(
    rf"\{{[^{{}}]*\}}|%\(\w+\)|(?:(?<![^\W_])|(?<=\\b))({'|'.join(ASCEND_WORDS)})(?![a-z])", re.IGNORECASE
)


def find(program: Program) -> Iterator[ScanFinding]:
    strings = program.project.strings
    for candidate in strings.candidates[program]:
        node = candidate.step
        if not isinstance(node, ast.AST) or _already_knows_the_npu(program, node):
            continue
        verdict, table = strings.verdict(candidate), _table_of(program, node)
        if table and not candidate.is_loose and _is_map_location(program, table):
            yield program.finding(node, "device-key", "approximate", _SAVED)
        elif verdict == "foreign":
            yield program.finding(node, candidate.rule, "unsupported", FOREIGN)
        elif verdict == "unsure":
            yield program.finding(node, candidate.rule, "approximate", UNSURE)
        elif verdict != "no":
            is_test = isinstance(program.parents[node], ast.Compare)
            extension = is_test and program.guards.extension_behind(node)
            if extension:
                yield program.guarding(node, candidate.rule, extension)
            else:
                yield _rewrite(program, node, candidate, "" if verdict == "certain" else LIKELY)
        elif table and "cpu" in map(string, table.keys) and strings.leaves_as_a_key(Keys(table)):
            yield program.finding(node, "device-key", "approximate", _UNSEEN_KEY)


def left_in_checks(program: Program) -> Iterator[ScanFinding]:
    """A check that reads a device's name and names CUDA, in a form that `find` did not follow."""
    if not (program.mentions("cuda") and program.mentions("device")):
        return
    strings = program.project.strings
    followed = {each.step for each in strings.candidates[program] if strings.verdict(each) != "no"}
    for node in program.texts:
        if "cuda" not in (text := string(node) or "") or " " in text or followed & {node, program.parents[node]}:
            continue
        for check in (above for above in program.ancestors(node) if is_check(above)):
            parts = list(operands(check))
            reads_a_name = any(
                re.search(r"device(?:\.type)?$", program.text(each))
                for each in parts
                if isinstance(each, ast.Attribute)
            )
            knows_the_npu = any("npu" in (string(each) or "") for each in parts) or _already_knows_the_npu(
                program, node
            )
            if node in parts and reads_a_name and not knows_the_npu:
                yield program.finding(node, "device-string", "approximate", _BY_HAND)
                break


def ascend_spelling(text: str) -> str:
    def respelled(word: re.Match[str]) -> str:
        if not word[1]:
            return word[0]
        ascend = ASCEND_WORDS[word[1].lower()]
        return ascend.upper() if word[1].isupper() else ascend

    return _WORD.sub(respelled, text)


def _table_of(program: Program, key: ast.AST) -> ast.Dict | None:
    while isinstance(program.parents[key], ast.BinOp):  # "cuda:%d" % rank
        key = program.parents[key]
    table = program.parents[key]
    return table if isinstance(table, ast.Dict) and program.project.flow.known.position(table.keys, key) >= 0 else None


def _is_map_location(program: Program, table: ast.Dict) -> bool:
    call = program.parents[table]
    is_passed = isinstance(call, ast.Call) and program.names.api(call.func) == "torch.load"
    return is_passed or program.name_given_to(table) == "map_location"


def _already_knows_the_npu(program: Program, node: ast.AST) -> bool:
    parent = program.parents[node]
    if isinstance(parent, ast.MatchValue):
        beside = [getattr(pattern, "value", None) for pattern in getattr(program.parents[parent], "patterns", ())]
    elif table := _table_of(program, node):
        beside = list(table.keys)
    else:
        beside = getattr(parent, "elts", [])
    if (
        isinstance(parent, ast.IfExp)
        and node is parent.orelse
        and last_name(getattr(parent.test, "left", None)) == program.accelerator
    ):
        return True
    ascend = ascend_spelling(string(node) or "cuda")
    return (
        (program.mentions(ascend) and any(string(other) in (ascend, *ASCEND_WORDS.values()) for other in beside))
        or program.guards.has_npu_branch(node)
        or program.is_accelerator_query(parent)
    )


def _rewrite(program: Program, node: ast.AST, candidate: Candidate, doubt: str) -> ScanFinding:
    rule = candidate.rule
    if isinstance(node, ast.keyword):
        return _keyword(program, node)
    old = program.text(node)
    ascend = ascend_spelling(old) if candidate.is_loose else ascend_spelling(re.sub("(?i)nccl", "nccl", old))
    if isinstance(node, ast.JoinedStr) and candidate.kind is DEVICE:  # its fields have findings of their own
        ascend = old.replace("cuda", "npu", 1)
    if ascend == old or (candidate.is_loose and " " in candidate.text):
        return program.finding(node, rule, "approximate", _BY_HAND)
    if either := _either_way(program, node, old, ascend):
        return program.finding(node, rule, "exact", _EITHER, either)
    new = _portable(program, node, candidate, old, ascend) if program.portable else ascend
    if new is None:
        return program.finding(node, rule, "approximate", _BY_HAND)
    if _table_of(program, node):
        rule, doubt = "device-key", _KEY
    elif _is_a_default(program, node):
        doubt = _OUTSIDE
    edits = [narrowed(program.span(node)[0], old, new)]
    return program.finding(node, rule, "approximate" if doubt else "exact", doubt, edits, needs=program.device_needs)


def _keyword(program: Program, keyword: ast.keyword) -> ScanFinding:
    """The key in `dict(cuda=…)`."""
    (start, end), name = program.span(keyword), str(keyword.arg)
    edits = [Edit(start, start + len(name), ASCEND_WORDS[name])]
    if program.portable:
        opening = Edit(start, program.code(keyword).text.index("=", start) + 1, f"**{{{program.accelerator}: ")
        edits = [opening, Edit(end, end, "}")] if name == "cuda" else []
    return program.finding(keyword, "device-key", "approximate", _KEY, edits, needs=program.device_needs)


def _is_a_default(program: Program, node: ast.AST) -> bool:
    call = next((above for above in program.ancestors(node) if isinstance(above, ast.Call | ast.stmt)), None)
    function = getattr(call, "func", None)
    is_variable = last_name(function) == "getenv" or last_name(getattr(function, "value", None)) == "environ"
    return is_variable or last_name(function) in ("add_argument", "add_option", "option")


def _either_way(program: Program, node: ast.AST, old: str, ascend: str) -> list[Edit]:
    """A check on a value from outside must pass for `cuda`, which someone may still give, and for `npu`."""

    def is_outside(subject: ast.expr) -> bool:
        is_from_torch = isinstance(subject, ast.Attribute) and subject.attr == "type"
        return not is_from_torch and program.project.outside.may_give(subject)

    both = program.replace(node, f"({old}, {ascend})")
    match parent := program.parents[node]:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as sign]) if left is not node and is_outside(left):
            start, end = program.span(left)[1], program.span(node)[0]
            if between := re.fullmatch(r"(\)*)\s*[=!]=\s*", program.code(node).text[start:end]):
                return [Edit(between.end(1) + start, end, " in " if isinstance(sign, ast.Eq) else " not in "), both]
        case ast.Compare(left=left, ops=[ast.In()], comparators=[text]) if left is node and is_simple(text):
            if is_outside(text):
                start, end = program.span(parent)
                return [Edit(start, start, "("), Edit(end, end, f" or {ascend} in {program.text(text)})")]
        case ast.Call(func=ast.Attribute(attr="startswith" | "endswith", value=text)) if is_outside(text):
            return [both]
        case ast.Tuple() | ast.List() | ast.Set() if isinstance(test := program.parents[parent], ast.Compare):
            if isinstance(test.ops[0], ast.In | ast.NotIn) and test.left is not parent and is_outside(test.left):
                return [program.replace(node, f"{old}, {ascend}")]
    return []


def _portable(program: Program, node: ast.AST, candidate: Candidate, old: str, ascend: str) -> str | None:
    text, name = candidate.text, program.accelerator
    above = list(program.ancestors(node))
    if isinstance(above[0], ast.MatchValue):
        return f"{old} | {ascend}"
    if any(last_name(getattr(each, "value", None)) == "Literal" for each in above[:2]):
        return f"{old}, {ascend}"
    if text.lower() == "nccl" and not candidate.is_loose:
        return f"{program.torch}.distributed.get_default_backend_for_device({name})"
    if text == "cuda" and not isinstance(node, ast.JoinedStr):
        return name
    if isinstance(node, ast.JoinedStr):
        return old.replace("cuda", f"{{{name}}}", 1)
    is_plain = old[0] in "'\"" and old.count(old[0]) == 2 and text.count("cuda") == 1 and not set(text) & set("{}")
    if candidate.kind is DEVICE and is_plain and not any(isinstance(each, ast.JoinedStr) for each in above):
        return "f" + old.replace("cuda", f"{{{name}}}")
    if candidate.kind is not BACKEND and text.startswith("cuda:") and "," not in text:
        return f"({name} + {old.replace('cuda', '', 1)})"
    return f"({ascend} if {name} == {program.quoted('npu', node)} else {old})"
