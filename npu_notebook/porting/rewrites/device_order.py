"""Lists of device ids that CUDA takes and Ascend does not. They often reach the variable in a way that is not seen."""

import re
from collections.abc import Iterator

from npu_notebook.catalog.environment import VISIBLE_DEVICES, translate_value
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.program import Program
from npu_notebook.porting.settings.reading import is_commented

_NAME = r"(?i:(?<![a-z])(?:gpu|(?<!visible_)device|card)s?(?:[_-]?(?:ids?|list))?)"
_TEXT = r"(?P<text>\d+(?:, ?\d+)+)"
_IN_SETTINGS = re.compile(
    rf"""{_NAME}["']?[ \t:=?]{{1,9}}(?:\$\{{\w+:-)?(?:["']?{_TEXT}|(?P<list>[(\[][\d,\s]+|(?:\s+- \d+)+))"""
)
_IN_PYTHON = re.compile(rf"""{_NAME}(?:["']?[ :=]{{1,3}}|["'],.{{0,80}}?default ?= ?)["']{_TEXT}["']""")
_NOTE = (
    f"If this goes into {VISIBLE_DEVICES.ascend}, write the ids in increasing order, with no spaces. "
    "Otherwise no NPU is found."
)


def find(program: Program) -> Iterator[ScanFinding]:
    searches = [(spot, _IN_SETTINGS) for spot in program.project.readings[program].shell]
    if program.kind == "python" and program.mentions(VISIBLE_DEVICES.cuda):
        searches += [(Spot(code, 0, len(code.text)), _IN_PYTHON) for code in program.codes]
    for spot, pattern in searches:
        for found in pattern.finditer(spot.code.text, spot.start, spot.end):
            value = found["text"] or ",".join(re.findall(r"\d+", found["list"]))
            if value and translate_value(VISIBLE_DEVICES, value)[0] != value and not is_commented(spot, found.start()):
                yield program.finding(Spot(spot.code, *found.span()), "device-order", "approximate", _NOTE)
