"""Stops a notebook's pip, uv or conda command that would replace the torch that torch_npu needs."""

import importlib.metadata
import os
import re
from collections.abc import Iterator
from pathlib import Path

import torch

from npu_notebook.calllog.record import record
from npu_notebook.catalog.ignore_mark import IGNORE_MARK
from npu_notebook.catalog.pip_options import values_of
from npu_notebook.catalog.rules import Rule
from npu_notebook.catalog.shell_commands import Command, package_commands, requirement_words
from npu_notebook.errors import InputError
from npu_notebook.files import decode_text
from npu_notebook.patching.host.shell_context import Context

_RULE = Rule("pip install", "special", "unsupported")


def guard_torch(command: str) -> None:
    """Raises UsageError, which IPython shows without a traceback."""
    from IPython.core.error import UsageError

    for found in package_commands(command):
        context = Context(command[: found.start])
        if found.is_ignored or not context.runs_here:
            continue
        tool, *_, verb = command[found.start : found.name_end].split()
        if reason := _why_it_replaces_torch(tool, verb, context.expand_all(words_of(found)), context):
            can_hold = verb == "install" and tool.startswith(("pip", "uv"))
            fix = f"Add torch=={torch.__version__} to the line, or remove the package from it. " if can_hold else ""
            note = (
                f"Not run: {reason}. torch_npu works only with the torch that is installed ({torch.__version__}). "
                f"{fix}To run it anyway, end the line with {IGNORE_MARK}"
            )
            record(_RULE, "", found.arguments.strip(), "", note=note)
            raise UsageError(note)


def words_of(command: Command) -> list[str]:
    from IPython.core.error import UsageError

    try:
        return command.words()
    except InputError as error:
        raise UsageError(str(error)) from None


def _why_it_replaces_torch(tool: str, verb: str, words: list[str], context: Context) -> str | None:
    from packaging.utils import canonicalize_name

    from npu_notebook.catalog.other_installers import conda_replaces_torch, uninstalls_torch, uv_replaces_torch
    from npu_notebook.catalog.pip_lines import replaces_torch

    if not tool.startswith(("pip", "uv")):
        return None if context.names_another_environment(words) else conda_replaces_torch(words)
    if verb == "sync":  # its plain arguments are requirements files
        words = [*words, *(f"--requirement={name}" for name in values_of("", words))]
    constraints: list[str] = []
    for is_constraint, lines in _files_of(words, context.folder, context, set()):
        if is_constraint:
            constraints += lines
        else:
            words = [*words, *lines]
    if verb == "uninstall":
        return uninstalls_torch(words)
    distributions = reversed(list(importlib.metadata.distributions()))  # the first on the path wins
    others: dict[str, str] = {canonicalize_name(str(each.name)): each.version for each in distributions}
    if tool == "uv":
        return uv_replaces_torch(words, str(torch.__version__), others, constraints, syncs=verb == "sync")
    return replaces_torch(words, str(torch.__version__), others, constraints)


def _files_of(
    words: list[str], folder: Path, context: Context, seen: set[tuple[str, Path]]
) -> Iterator[tuple[bool, list[str]]]:
    """For each file that the words name, and each that those name: whether it holds constraints, and its words."""
    for option in ("--requirement", "--constraint"):
        for name in values_of(option, words):
            path = (folder / os.path.expanduser(name)).resolve()
            if (option, path) in seen or not (os.path.isfile(path) and os.access(path, os.R_OK)):  # pip will say so
                continue
            seen.add((option, path))
            lines = re.sub(r"(?m)^([^#\n]*)\\\r?\n", r"\1", decode_text(path.read_bytes())).splitlines()
            inner = context.expand_all([each for line in lines for each in requirement_words(line)])
            yield option == "--constraint", inner
            yield from _files_of(inner, path.parent, context, seen)
