"""The environment with the libraries. As a command, it prints the path of its Python."""

import subprocess
import sys
from pathlib import Path

from tests.stacks.table import PINNED, STACKS

ROOT = Path(__file__).parents[2]


def prepare(given):
    """The Python of the environment `given`, or of one that the Python `given` makes under build/."""
    if (python := Path(given, "bin/python").absolute()).exists():
        return python
    python = ROOT / "build/venv-stacks/bin/python"
    subprocess.run([given, "-m", "venv", python.parents[1]], check=True)
    libraries = [stack.name for stack in STACKS if not stack.is_repository]
    wanted = [*PINNED, *libraries, *(name for stack in STACKS for name in stack.also.split()), "--editable", ROOT]
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *wanted], check=True)
    return python


if __name__ == "__main__":
    print(prepare(sys.argv[1]))
