"""Finds the launcher text and the settings in a program: a whole file, a magic, or a command in a string."""

import ast
import re
from collections.abc import Iterator

from npu_notebook.catalog.environment import VARIABLES
from npu_notebook.errors import InputError
from npu_notebook.porting.dataflow.steps import Keys, Slot
from npu_notebook.porting.dataflow.words import OUTPUT
from npu_notebook.porting.files.kinds import SETTINGS, kind_of
from npu_notebook.porting.parsing.index import last_name
from npu_notebook.porting.parsing.source import Source
from npu_notebook.porting.parsing.syntax import Code, Spot
from npu_notebook.porting.settings.inside_words import values_inside_words
from npu_notebook.porting.settings.shell import read_shell
from npu_notebook.porting.settings.structured import entries
from npu_notebook.porting.settings.values import WHOLE_FILE, Reading

_SHELLS = ("!", "bash", "sh", "sx", "system", "script", "env", "set_env", "pip", "uv", "conda", "run")
_COMMAND = re.compile(rf"(?:--[\w.-]+[ =]|\.py |^[\w.+]+=)(?:cuda|nccl)\b(?![/_.-])|\b(?:{'|'.join(VARIABLES)})=")
_PROSE_KEYS = {"help", "description", "epilog", "usage", "reason", "doc", "note", "notes", "comment", "title", "name"}
_COMMENT = re.compile(r"(?:^\ufeff?|\s)#")
_DIRECTIVES = ("#SBATCH", "#PBS", "#BSUB")
_MAX_LINE = 500
_FLAG = re.compile(r"--?[a-zA-Z][\w-]*")


def read_settings(program: Source) -> Reading:
    reading = Reading()
    for code in program.codes:
        if not code.is_python:
            _read(reading, Spot(code, 0, len(code.text)), program.kind)
        for magic in code.magics:
            if magic.name in _SHELLS:
                _read(reading, Spot(code, magic.start, len(code.text) if magic.body else magic.end), "shell")
            elif magic.written_file:
                _read(reading, Spot(code, magic.end, len(code.text)), kind_of(magic.written_file))
    for spot in _commands_in_strings(program):
        _read(reading, spot, "shell")
    known = {(setting.spot.code, setting.spot.start): setting for setting in reading.settings}
    for spot in reading.shell:
        for start, end, into in values_inside_words(spot, program.kind):
            if setting := known.get((spot.code, start)):
                reading.links.append((setting, into))
            elif not is_commented(spot, start):
                reading.add(spot.code, start, end, into)
    if program.kind == "python":  # `!python train.py --device {device}` reads the notebook's variable
        fields = [(source, target) for source, target in reading.links if isinstance(source, Slot)]
        reading.links += [(Slot(program, source.name), target) for source, target in fields]
    return reading


def is_prose(program: Source, node: ast.AST) -> bool:
    """Whether a string is only shown to people: a docstring, a message or a help text."""
    while isinstance(parent := program.parents[node], ast.JoinedStr | ast.BinOp):
        node = parent
    if isinstance(parent, ast.Call):
        name = last_name(parent.func)
        return name in OUTPUT - {"write", "join", "format"} or name.endswith(("Error", "Exception", "Warning"))
    if isinstance(parent, ast.keyword):
        return parent.arg in _PROSE_KEYS
    return isinstance(parent, ast.Expr) or (isinstance(parent, ast.Assert) and node is parent.msg)


def is_commented(spot: Spot, position: int) -> bool:
    """Whether a position in shell text or settings lies in a comment. A scheduler's `#SBATCH` line is not one."""
    start = max(spot.start, spot.code.line_starts[spot.code.line_at(position) - 1], position - _MAX_LINE)
    before = spot.code.text[start:position]
    return bool(_COMMENT.search(before)) and not before.startswith(_DIRECTIVES)


def _read(reading: Reading, spot: Spot, kind: str | None) -> None:
    if kind == "shell":
        reading.shell.append(spot)
        read_shell(reading, spot.code, spot.start, spot.end)
    elif kind in SETTINGS:
        reading.shell.append(spot)
        try:
            _read_structured(reading, spot.code, spot.start, kind)
        except InputError as error:
            reading.problems.append((spot, str(error)))


def _read_structured(reading: Reading, code: Code, offset: int, kind: str) -> None:
    flag = ""
    for entry in list(entries(kind, code.text[offset:])):
        start, end, name = entry.start + offset, entry.end + offset, flag or entry.under
        text = code.text[start:end].strip().strip("\"'")
        flag = text if _FLAG.fullmatch(text) and not entry.is_key else ""  # args: ["--device", "cuda"]
        if entry.is_key:
            reading.add(code, start, end, Keys(Slot.field(entry.under) if entry.under else Slot(code, WHOLE_FILE)))
        elif entry.anchor:
            anchor = Slot(code, entry.anchor)
            reading.add(code, start, end, anchor)
            reading.links.append((anchor, Slot.given(name)))
        elif _COMMAND.search(text) and name not in _PROSE_KEYS:
            start = code.text.index(text, start)
            read_shell(reading, code, start, start + len(text))
        else:
            reading.add(code, start, start + len(code.text[start:end].rstrip()), Slot.given(name))


def _commands_in_strings(program: Source) -> Iterator[Spot]:
    wholes: dict[ast.AST, None] = {}
    for node in program.texts:
        if ("=" in node.value or " " in node.value) and _COMMAND.search(node.value) and not is_prose(program, node):
            wholes[parent if isinstance(parent := program.parents[node], ast.JoinedStr) else node] = None
    for whole in wholes:
        spot = program.spot(whole)
        for piece in re.compile(r"""#.*|("{3}|'{3}|["'])((?:\\[\s\S]|(?!\1)[\s\S])*)\1""").finditer(
            spot.code.text, spot.start, spot.end
        ):
            if piece[2]:
                yield Spot(spot.code, *piece.span(2))
