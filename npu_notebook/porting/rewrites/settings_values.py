"""Devices and backends in launchers and settings. They change together with the code that reads them."""

import ast
import os
import re
from collections.abc import Iterator

from npu_notebook.catalog.rules import rule_for
from npu_notebook.porting.dataflow.steps import Setting
from npu_notebook.porting.dataflow.words import words
from npu_notebook.porting.edits import narrowed
from npu_notebook.porting.files.kinds import SETTINGS
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.program import Program
from npu_notebook.porting.rewrites.device_strings import FOREIGN, LIKELY, UNSURE, ascend_spelling
from npu_notebook.porting.settings.reading import is_commented, is_prose

_ONE_MACHINE = (
    "A settings file cannot detect the machine, so this value is now for Ascend. On a GPU, use the old value."
)
_RECORD = "This file looks like the record of a run, so it is not changed. If it is read as settings, write npu."
_IN_TEXT = "This string holds a setting or code that names CUDA. If it is parsed or run, write npu in it."
_RECORDS = {"log", "logs", "metrics", "output", "outputs", "result", "results", "runs", "wandb"}
_SETTING_IN_TEXT = re.compile(r"""(?:device|backend)\w*["']? ?[:=] ?["']?(?:cuda|nccl)\b""", re.IGNORECASE)
_CODE_IN_TEXT = re.compile(r"""(?:== ?|\()["']cuda|\.cuda\(|torch\.cuda\.\w+\(""")
_NAMES_A_GPU = re.compile(r"cuda|nccl|nvidia|gpu", re.IGNORECASE)
_TORCH_NAME = re.compile(r"(?<![\w.])torch(?:\.\w+)+")
_NEARBY_CHARACTERS = 200
_RUN_TEXT = ("exec", "eval", "write", "write_text", "run", "check_call", "check_output", "Popen", "system")


def find(program: Program) -> Iterator[ScanFinding]:
    strings = program.project.strings
    is_a_record = bool(strings.candidates[program]) and _is_a_record(program)
    for candidate in strings.candidates[program]:
        setting, rule = candidate.step, candidate.rule
        if not isinstance(setting, Setting) or (verdict := strings.verdict(candidate)) == "no":
            continue
        spot = setting.spot
        if verdict == "foreign":
            yield program.finding(spot, rule, "unsupported", FOREIGN)
        elif verdict == "unsure" or is_a_record:
            yield program.finding(spot, rule, "approximate", _RECORD if is_a_record else UNSURE)
        elif not (setting.is_key and _has_ascend_key(program, setting)):
            old = spot.code.text[spot.start : spot.end]
            edits = [narrowed(spot.start, old, ascend_spelling(setting.text) + old[len(setting.text) :])]
            if program.portable:
                yield program.finding(spot, rule, "approximate", _ONE_MACHINE, edits, action="review")
            elif verdict == "certain":
                yield program.finding(spot, rule, "exact", "", edits)
            else:
                yield program.finding(spot, rule, "approximate", LIKELY, edits)


def unread(program: Program) -> Iterator[ScanFinding]:
    """Settings that could not be read as such."""
    reading = program.project.readings[program]
    for spot, reason in reading.problems:
        if _NAMES_A_GPU.search(spot.code.text):
            yield program.finding(spot, "unparsed", "approximate", f"{reason} Its values were not checked.", before="")
    commands = {(spot.code, spot.code.line_at(spot.start)) for spot in reading.shell}
    runs_text = any(name in program.calls for name in _RUN_TEXT)
    for node in program.texts:
        is_found = _SETTING_IN_TEXT.search(node.value) or (runs_text and _CODE_IN_TEXT.search(node.value))
        if is_found and not is_prose(program, node) and (program.code(node), node.lineno) not in commands:
            whole = parent if isinstance(parent := program.parents[node], ast.JoinedStr) else node
            yield program.finding(whole, "setting-in-text", "approximate", _IN_TEXT)


def implied_devices(program: Program) -> Iterator[ScanFinding]:
    """A class that settings name, as Hydra's `_target_` does, and that means CUDA unless it is given a device."""
    for spot in program.project.readings[program].shell if program.kind in SETTINGS else ():
        for found in _TORCH_NAME.finditer(text := spot.code.text):
            rule = rule_for(found[0])
            nearby = text[found.end() : found.end() + _NEARBY_CHARACTERS].partition("\n\n")[0]
            for name in (parameter.name for parameter in (rule.parameters if rule else ()) if parameter.implied):
                is_given = re.search(rf"""\b{name}["']? ?[:=]""", nearby)
                if not is_given and not is_commented(spot, found.start()):
                    note = f"Without `{name}` this means CUDA. Give it npu there."
                    yield program.finding(Spot(spot.code, *found.span()), found[0], "approximate", note)


def _has_ascend_key(program: Program, key: Setting) -> bool:
    ascend = ascend_spelling(key.text)
    return any(program.mentions(ascend + end) for end in (":", '":', "':", " =", '" =', "="))


def _is_a_record(program: Program) -> bool:
    """By its own name or its folder's, unless the code names it."""
    if program.kind not in SETTINGS:
        return False
    folder, name = os.path.split(program.file)
    if not _RECORDS & {*words(name), os.path.basename(folder), os.path.basename(os.path.dirname(folder))}:
        return False
    return not any(name in other.source for other in program.project.programs if other is not program)
