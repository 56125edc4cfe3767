"""Which files are read, and as what."""

import fnmatch
import os
import re

SETTINGS = ("yaml", "json", "toml", "ini")
_BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        "python": ".py .ipynb",
        "kernel": ".cu .cuh",
        "shell": ".sh .bash .zsh .slurm .sbatch .slrm .pbs .lsf .job .sub .mk .dockerfile .env .bat .cmd",
        "yaml": ".yaml .yml",
        "json": ".json .jsonc .json5",
        "toml": ".toml .gin",
        "ini": ".ini .cfg .conf .properties",
    }.items()
    for suffix in suffixes.split()
}
_SHELL_NAMES = re.compile(r"(?:dockerfile|containerfile|\.env)(?:[._-].*)?|(?:gnu)?makefile|justfile|\.envrc")
_REQUIREMENTS = re.compile(
    "|".join(
        map(
            fnmatch.translate,
            "*requirements*.txt requirements*.in constraints*.txt environment*.y*ml pyproject.toml setup.py".split(),
        )
    )
)
_INTERPRETER = re.compile(rb"#![^\n]*\b(?:(python)[\d.]*|(?:ba|z|da|k)?sh)\b")
_SETS_A_VARIABLE = re.compile(rb"(?:[ \t]*(?:#.*|\r)?\n)*(?:export )?[A-Z_][A-Z0-9_]*=")
"""How a file starts that a launcher sources."""


def kind_of(path: str | os.PathLike[str]) -> str | None:
    """`python`, `kernel`, `shell`, `requirements` or one of `SETTINGS`. None for a file that is not read."""
    name = os.path.basename(path).lower()
    suffix = os.path.splitext(name)[1]
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if _SHELL_NAMES.fullmatch(name):
        return "shell"
    if lists_requirements(path):
        return "requirements"
    return None if suffix else _by_first_line(path)


def lists_requirements(path: str | os.PathLike[str]) -> bool:
    folder, name = os.path.split(path)
    in_folder = os.path.basename(folder) == "requirements" and name.endswith((".txt", ".in"))
    return in_folder or bool(_REQUIREMENTS.match(name.lower()))


def _by_first_line(path: str | os.PathLike[str]) -> str | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # reading a pipe would never end
        return None
    with open(path, "rb") as file:
        head = file.read(1000)
    if found := _INTERPRETER.match(head):
        return "python" if found[1] else "shell"
    return "shell" if _SETS_A_VARIABLE.match(head) else None
