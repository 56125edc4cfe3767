"""A net under the analysis: places that still say `cuda` while the project's devices say npu."""

import ast
import os
import re
from collections.abc import Iterator

from npu_notebook.porting.dataflow.steps import Keys, Setting, closure
from npu_notebook.porting.dataflow.words import words
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import last_name, string
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.program import Program
from npu_notebook.porting.settings.reading import is_commented, is_prose
from npu_notebook.porting.settings.values import variable

_NOTE = "The project's devices now say npu, and this still depends on the word cuda. If it means the device, change it."
_PATTERN = re.compile(r"\S*(?:\|[(^]*cuda|cuda\S*\||\^\(?cuda)\S*")
_CONDITION = re.compile(r"\b(?:ifeq|ifneq|filter|filter-out|findstring|grep|sed|awk)\b.{0,200}?(?<![\w/.-])cuda\b")
_IN_A_PATH = re.compile(r"(?<=[\w/.-])\$[{(]?(\w+)|\$[{(]?(\w+)[})]?(?=/|\.[a-z]|[_-]\w)")
_BY_OFFSET = re.compile(r"\$\{(\w+):(?:0?:)?[45]\b")
_FROM_A_COMMAND = re.compile(r"""\b(\w{1,60})="?(?:\$\(|`)|\bread(?: -\w+)* (\w+)""")
_CHOICE = re.compile(r"(\w+)[ \t]*[:=][ \t]*cuda\b")


def find(program: Program) -> Iterator[ScanFinding]:
    if program.project.names_cuda:
        places: list[ast.AST | Spot] = [*_in_strings(program), *_in_names(program), *_in_launchers(program)]
        places += _compared_with_output(program)
        for where in places:
            yield program.finding(where, "leftover-cuda", "approximate", _NOTE)


def _in_strings(program: Program) -> Iterator[ast.AST]:
    """A pattern, or a `cuda` beside a `cpu` whose use the analysis lost."""
    strings, flow = program.project.strings, program.project.flow
    for candidate in strings.candidates[program]:
        node = candidate.step
        if not isinstance(node, ast.Constant) or strings.verdict(candidate) != "no" or is_prose(program, node):
            continue
        beside = set(map(string, getattr(program.parents[node], "elts", ())))
        is_pattern = _PATTERN.fullmatch(candidate.text) and "npu" not in candidate.text
        is_choice = candidate.text == "cuda" and "cpu" in beside and "npu" not in beside
        if is_pattern or (is_choice and not closure([node], flow.forward) & flow.compared.keys()):
            yield node


def _in_names(program: Program) -> Iterator[ast.AST]:
    """Attributes that a device may choose between, and keys that are read as attributes."""
    names, strings = program.names, program.project.strings
    for name, cpu, npu in (("cuda", "cpu", "npu"), ("CUDA", "CPU", "NPU")):
        for node in names.bindings.get(name, ()):
            owner = names.home(node, name) if isinstance(node, ast.Name) else None
            is_choice = isinstance(owner, ast.ClassDef) and names.bindings_in(owner, cpu)
            if is_choice and not names.bindings_in(owner, npu) and string(names.assigned(node)) is None:
                yield node
    for call in (*program.calls.get("getattr", ()), *program.calls.get("hasattr", ())):
        is_by_device = len(call.args) > 1 and not string(call.args[1]) and strings.is_near_a_device(call.args[1])
        if is_by_device and "torch" not in (names.api(call.args[0]), program.project.objects.owner(call.args[0])):
            yield call
    for node in (*program.attributes("cuda"), *program.attributes_written):
        is_key = node.attr == "cuda" and not program.call_of(node) and last_name(node.value) != "torch"
        if is_key and not names.api(node) and strings.names_the_npu(Keys(node.value)):
            yield node


def _in_launchers(program: Program) -> Iterator[Spot]:
    project = program.project
    if program.kind != "python" and words(os.path.splitext(os.path.basename(program.file))[0])[-1:] == ("cuda",):
        yield Spot(program.codes[0], 0, 0)
    for spot in project.readings[program].shell:
        text, stretch = spot.code.text, (spot.start, spot.end)
        found = list(_CONDITION.finditer(text, *stretch)) if project.strings.rewritten else []
        found += [
            each
            for each in _IN_A_PATH.finditer(text, *stretch)
            if variable(each[1] or each[2]) in project.strings.rewritten
        ]
        found += [e for e in _BY_OFFSET.finditer(text, *stretch) if variable(e[1]) in project.strings.rewritten]
        found += [each for each in _CHOICE.finditer(text, *stretch) if each[1] in project.folders_with_cuda]
        yield from (Spot(spot.code, *each.span()) for each in found if not is_commented(spot, each.start()))


def _compared_with_output(program: Program) -> Iterator[Spot]:
    """`D=$(python pick.py)` may now give npu."""
    project, strings = program.project, program.project.strings
    kept = [e.step for e in strings.candidates[program] if isinstance(e.step, Setting) and strings.verdict(e) == "no"]
    outputs = {variable(one or other) for one, other in _FROM_A_COMMAND.findall(program.source if kept else "")}
    return (setting.spot for setting in kept if outputs.intersection(project.flow.compared.get(setting, ())))
