"""Keeps the torch that torch_npu needs. pip and uv get a constraint, and what no constraint can stop is not run."""

import contextlib
import importlib.metadata
import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from npu_notebook.cache import cache_folder
from npu_notebook.calllog.record import record
from npu_notebook.catalog.ignore_mark import IGNORE_MARK
from npu_notebook.catalog.rules import Rule
from npu_notebook.catalog.versions import release
from npu_notebook.errors import InputError
from npu_notebook.files import write_atomically
from npu_notebook.journal import Journal
from npu_notebook.shell.calls import Invocation, package_commands
from npu_notebook.shell.lexer import commands, name_of
from npu_notebook.shell.pip_options import values_of
from npu_notebook.shell.requirements import named_packages

_RULE = Rule("pip install", "special", "unsupported")
_VARIABLES = ("PIP_CONSTRAINT", "UV_CONSTRAINT")
_PAIR = ("torch", "torch-npu")
_CONDA_TORCH = re.compile(r"(?:.*::)?(?:pytorch(?:-cpu|-cuda|-gpu)?|torchaudio|torchtext|torchvision)(?![\w.-])")
_ELSEWHERE = {"docker", "kubectl", "podman", "ssh"}
_ANYWAY = f"torch_npu needs the torch that is installed. To run it anyway, end the line with {IGNORE_MARK}"
_NAME = "keep-torch-for-torch_npu"


def constrain(journal: Journal) -> None:
    """For every pip and uv that this process starts, however it starts them."""
    with contextlib.suppress(OSError, importlib.metadata.PackageNotFoundError):
        torch = importlib.metadata.version("torch")
        # `===` also holds the build: a CUDA build of the same version would satisfy `==`.
        write_atomically(
            path := cache_folder() / f"{_NAME}-{torch.replace('+', '-')}.txt",
            f"torch==={torch}\ntorch-npu=={release(torch)}.*\n".encode(),
        )
        for name in _VARIABLES:
            journal.set_item(os.environ, name, " ".join([*_others(name), path.as_uri()]))  # a URL has no spaces


def _others(variable: str) -> list[str]:
    return [each for each in os.environ.get(variable, "").split() if _NAME not in each]


@contextlib.contextmanager
def guarded(text: str) -> Iterator[None]:
    """Around shell text that runs. Raises UsageError, which IPython shows without a traceback."""
    from IPython.core.error import UsageError

    journal, found = Journal(), list(package_commands(text))
    elsewhere = [each.command for each in found if each.tool == "conda" and _names_another_environment(words_of(each))]
    here = [
        each for each in found if not (each.is_ignored or each.command in elsewhere or _ELSEWHERE & set(each.launcher))
    ]
    for each in here:
        if reason := _why_it_takes_torch_away(each, _folder_after(text[: each.start])):
            note = f"Not run: {reason}. {_ANYWAY}"
            record(_RULE, "", " ".join(words_of(each)), "", note=note)
            raise UsageError(note)
    pips = [each for each in found if each.tool == "pip"]
    try:
        if pips and all(each not in here or _installs_apart(each) for each in pips):  # they share one environment
            for name in _VARIABLES:
                journal.set_item(os.environ, name, " ".join(_others(name)))
        yield
    finally:
        journal.undo()


def words_of(invocation: Invocation) -> list[str]:
    from IPython.core.error import UsageError

    try:
        return invocation.words()
    except InputError as error:
        raise UsageError(str(error)) from None


def _installs_apart(found: Invocation) -> bool:
    return found.verb == "download" or bool(values_of("--target", words_of(found)))


def _why_it_takes_torch_away(found: Invocation, folder: Path) -> str | None:
    words = words_of(found)
    if "--dry-run" in words or found.verb == "run":
        return None
    if found.tool == "conda":  # which installs its own build over pip's, whatever the version
        packages = (word for option, word in itertools.pairwise(["", *words]) if option not in ("-c", "--channel"))
        package = next(filter(_CONDA_TORCH.match, packages), None)
        return f"with {package}, conda can replace or remove torch" if package and "-d" not in words else None
    if any(word.partition("=")[0] in _VARIABLES for word in found.launcher) or (
        "uv" in found.launcher and values_of("--constraint", words)
    ):
        return "its own constraints would replace the one that keeps torch"
    if found.verb == "sync":  # its plain arguments are requirements files
        words = [f"--requirement={name}" for name in values_of("", words)]
    if found.verb == "uninstall":
        removed = [name for name in _PAIR if name in named_packages(words, folder)]
    elif found.verb == "sync" or "--exact" in words:
        removed = [name for name in _PAIR if name not in named_packages(words, folder)]
    else:
        return None
    return f"this removes {' and '.join(removed)}" if removed else None


def _folder_after(text: str) -> Path:
    changes = (command.words for command in commands(text) if name_of(command.words[0]) in ("cd", "pushd"))
    return Path(*(os.path.expanduser(words[-1][0].strip("\"'")) for words in changes))


def _names_another_environment(arguments: Sequence[str]) -> bool:
    """Whether these arguments of conda choose an environment that is not the kernel's."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    here = Path(sys.prefix).resolve()
    for option, value in itertools.pairwise(words):
        if option in ("-n", "--name") and "$" not in value:
            return value != (here.name if here.parent.name == "envs" else "base")
        if option in ("-p", "--prefix") and "$" not in value:
            return Path(value).expanduser().resolve() != here
    return False
