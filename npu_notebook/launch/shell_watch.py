"""Under `check`: what a launcher's own exit status hides. bash reads this before each script."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from npu_notebook.places import Place

_STARTS_PYTHON = r"python|torchrun|accelerate|deepspeed|\.py"
_SERVERS = r"tensorboard|visdom|http\.server|serve"
_ONLY_ASKS = re.compile(r"\s-c\s|\bpip\b|--version|^\s*(?:which|command|type|\[|pkill|kill|ps|grep)")
_WATCH = """set -o errtrace
trap 'printf "%s\\0" "$?" "${{BASH_SOURCE[0]:-}}" "$LINENO" "$BASH_COMMAND" >> "$NPU_NOTEBOOK_FAILED"' ERR
npu_notebook_wait() {{
  local job
  for job in $(jobs -r | grep -E '{python}' | grep -vE '{servers}' | grep -oE '^\\[[0-9]+' | tr -d '['); do
    wait "%$job"
  done
}}
trap 'npu_notebook_wait || :' EXIT
"""


class FailedCommand(NamedTuple):
    status: int
    place: Place
    command: str


def variables(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """A script then notes its commands that fail, and waits for the programs that it started in the background."""
    own = f". {shlex.quote(environment['BASH_ENV'])}\n" if environment.get("BASH_ENV") else ""
    (script := folder / "watch.sh").write_text(own + _WATCH.format(python=_STARTS_PYTHON, servers=_SERVERS))
    (failed := folder / "failed-commands").touch()
    return {"BASH_ENV": str(script), "NPU_NOTEBOOK_FAILED": str(failed)}


def failed_commands(folder: Path) -> list[FailedCommand]:
    """Those that start a Python program."""
    fields = iter((folder / "failed-commands").read_text(errors="replace").split("\0"))
    return [
        FailedCommand(int(status), Place(None, file, int(line)), command)
        for status, file, line, command in zip(fields, fields, fields, fields, strict=False)
        if re.search(_STARTS_PYTHON, command, re.IGNORECASE) and not _ONLY_ASKS.search(command) and int(status) < 128
    ]
