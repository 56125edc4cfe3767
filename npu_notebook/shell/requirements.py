"""What the arguments of `pip install`, and the lines of a requirements file, ask for."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from npu_notebook.catalog.ignore_mark import has_ignore_mark
from npu_notebook.catalog.launchers import PINS_TORCH, REPOSITORIES
from npu_notebook.files import decode_text
from npu_notebook.shell.pip_options import read_options, values_of

_CUDA_SOURCE = re.compile(r"(?:/|\+|%2B)cu[0-9]{2,3}\b")
_CPU_SOURCE = re.compile(r"(?:/|\+|%2B)cpu\b")
_RENEWING = {"--force-reinstall", "--ignore-installed", "--reinstall", "--upgrade"}


def requirement_words(line: str) -> list[str]:
    """A line of a requirements file, as the arguments of `pip install` that mean the same."""
    wanted = re.sub(r"(?:^|\s)#.*", "", line).strip().removesuffix("\\").strip()
    if not wanted or has_ignore_mark(line):
        return []
    return wanted.split() if wanted.startswith("-") else [re.split(r"\s+--", wanted)[0]]  # without its --hash


def distribution_in(word: str) -> str:
    """The name in `name[extra]>=1`, in `name @ URL`, or at the end of a URL or a path."""
    if egg := re.search(r"[#&]egg=([\w.-]+)", word):
        word = egg[1]
    elif "/" in word and not re.match(r"[\w.-]+ ?(?:\[[^\]]*\])? ?@", word):
        word = (
            re.sub(r"(?:\.git)?(?:@[^@]*)?$", "", word.partition("#")[0].replace("//git@", "//"))
            .rstrip("/")
            .rpartition("/")[2]
        )
        word = re.sub(r"-v?\d.*\.(?:whl|zip|tar\.gz)$", "", word)
    name = re.split(r"[^\w.-]", word)[0].lower().replace("_", "-")
    return REPOSITORIES.get(name, name)


def named_packages(arguments: Sequence[str], folder: Path, seen: tuple[Path, ...] = ()) -> Iterator[str]:
    """Also those in the requirements files that the arguments name."""
    yield from map(distribution_in, values_of("", arguments))
    for name in values_of("--requirement", arguments):
        path = (folder / os.path.expanduser(name)).resolve()
        if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):  # or else pip will say so
            words = [word for line in decode_text(path.read_bytes()).splitlines() for word in requirement_words(line)]
            yield from named_packages(words, path.parent, (*seen, path))


def may_replace_torch(arguments: Sequence[str]) -> bool:
    """Whether `pip install ARGUMENTS` may do so, on a machine whose version of torch is not known."""
    options = dict(read_options(arguments))
    if options.keys() & {"--dry-run", "--target"} or any(map(_CPU_SOURCE.search, arguments)):
        return False
    renews = bool(options.keys() & _RENEWING) or any(map(_CUDA_SOURCE.search, arguments))
    for wanted in values_of("", arguments):
        name, has_a_version = distribution_in(wanted), re.search(r"[=<>@]|\.whl$", wanted.partition(";")[0])
        if (name == "torch" and (renews or has_a_version)) or (name in PINS_TORCH and "--no-deps" not in options):
            return True
    return False
