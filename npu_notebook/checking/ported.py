"""The ported program, which runs in a view that has the ported files in place of the user's."""

import re
from dataclasses import replace
from pathlib import Path

from npu_notebook.calllog.sites import OUR_FOLDER
from npu_notebook.checking.program import Program
from npu_notebook.porting import Port

_DEVICE_ARGUMENT = re.compile(r"(?<![^=,])(cuda|nccl)(?=(?::[0-9]+)?(?:,|$))")
_ON_ASCEND = {"cuda": "npu", "nccl": "hccl"}


def on_ascend(argument: str) -> str:
    """No port reaches the command line, so `--device cuda` is changed here as its user would change it."""
    return _DEVICE_ARGUMENT.sub(lambda found: _ON_ASCEND[found[1]], argument)


def ported(program: Program, plans: list[Port]) -> Program:
    files: dict[Path, bytes] = {}
    for plan in plans:
        files |= {
            path: data for path, data in plan.files(program.folder).items() if not path.is_relative_to(OUR_FOLDER)
        }
    program = replace(program, args=tuple(map(on_ascend, program.args)), replaced=files)
    if program.cells is None:
        return program
    changes = [change for plan in plans for change in plan.changes if change.file == str(program.path or "")]
    after = {change.cell: change.after for change in changes}
    return replace(program, cells=tuple((n, after.get(n, text).rstrip() or "pass") for n, text in program.cells))
