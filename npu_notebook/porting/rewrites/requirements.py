"""`pip install` lines and requirement lists that would replace torch, or that bring a CUDA-only package."""

import fnmatch
import re
import sys
from collections.abc import Iterator
from typing import Any

from npu_notebook.catalog.ignore_mark import has_ignore_mark
from npu_notebook.catalog.packages import CUDA_BUILDS, CUDA_ONLY
from npu_notebook.errors import InputError
from npu_notebook.porting.findings import ScanFinding, excerpt
from npu_notebook.shell.requirements import distribution_in, may_replace_torch, requirement_words

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_SUBSTITUTED = (
    "This cannot be installed without CUDA. Remove it: `port` writes a substitute beside the code that imports it."
)
_REPLACES_TORCH = (
    "This can replace torch with another version or a CUDA build. torch_npu needs the CPU build of its own version: "
    "pin that, or use --no-deps."
)
_CUDA_EXTRA = re.compile(r"[\w.-]+ ?\[[^\]]*\b(?:cuda|cu1\d|gpu|flash[-_]?attn|xformers|tensorrt)", re.IGNORECASE)
_OWN_OPTIONS = re.compile(r"(?<!\S)(?:--hash[ =]\S+|--(?:global-option|config-settings)\S+)|\\$")
_CUDA_RUNTIME = re.compile(r"nvidia-[\w-]+-cu1\d|cuda-python")
_QUOTED = re.compile(r"""["']([\w.-]+(?:\[[\w, -]+\])?\s*(?:(?:[<>=!~]=?|@)[^"';]*)?)(?:;[^"']*)?["']""")
_LIST_OF_REQUIREMENTS = re.compile(
    r"(?:dependencies|install_requires|requires)\W[^\[]{0,10}\[((?:\[[\w,]*\]|[^\]])*)\]"
)


def problems_of_install(words: list[str]) -> Iterator[tuple[str, str]]:
    """The rule and the advice for each problem of `pip install WORDS`."""
    names = list(map(distribution_in, words))
    for package in (*CUDA_ONLY.values(), *CUDA_BUILDS):
        if any(fnmatch.filter(names, pattern) for pattern in package.distributions):
            yield f"import {package.name}", _SUBSTITUTED if package.substitute else package.alternative
    for word, name in zip(words, names, strict=True):
        is_known = any(fnmatch.fnmatch(name, each) for known in CUDA_ONLY.values() for each in known.distributions)
        if _CUDA_EXTRA.match(word) or (_CUDA_RUNTIME.fullmatch(name) and not is_known):
            yield "cuda-requirement", "This installs CUDA's libraries, which Ascend does not use. Remove it."
    if may_replace_torch(words):
        yield "pip install", _REPLACES_TORCH


def in_file(name: str, text: str) -> Iterator[ScanFinding]:
    """For a requirements file, a conda environment, `pyproject.toml` and `setup.py`."""
    lines = text.splitlines(keepends=True)
    if name.lower().endswith(".toml"):
        installs = _in_pyproject(text, lines)
    elif name.lower().endswith(".py"):
        installs = _in_setup_script(text, lines)
    else:
        installs = _in_list(lines)
    for number, words in sorted(installs):
        line = lines[number - 1]
        if not has_ignore_mark(line):
            for rule, note in problems_of_install(words):
                yield ScanFinding(name, None, number, excerpt(line), rule, "unsupported", excerpt(words[0]), note=note)


def _in_list(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number, and the arguments of the `pip install` that it stands for."""
    for number, line in enumerate(lines, 1):
        if words := requirement_words(_OWN_OPTIONS.sub("", line.strip().removeprefix("- "))):
            is_option = words[0].startswith("-")  # such as an index, which matters for what it does to torch
            yield number, [*words, "torch"] if is_option else words


def _in_setup_script(text: str, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    lists = [match.span(1) for match in _LIST_OF_REQUIREMENTS.finditer(text)]
    end = 0
    for number, line in enumerate(lines, 1):
        start, end = end, end + len(line)
        if any(first < end and start < last for first, last in lists):
            yield from ((number, [wanted]) for wanted in _QUOTED.findall(_without_comment(line)))


def _in_pyproject(text: str, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    try:
        requirements = {wanted.partition(";")[0] for wanted in _dependencies(tomllib.loads(text))}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"It is not valid TOML: {error}. Correct that line.") from None
    # The parser gives no positions, so a requirement is reported on each line that spells it.
    code = list(map(_without_comment, lines))
    for wanted in requirements:
        spelled = re.compile(rf"""["']{re.escape(wanted)}["';]|^{re.escape(wanted)} *= *["'{{]""")
        numbers = [number for number, line in enumerate(code, 1) if spelled.search(line)]
        yield from ((number, [wanted.strip()]) for number in numbers or [1])


def _dependencies(value: Any, listed: bool = False) -> Iterator[str]:
    """The strings of each list that lies under a key such as `dependencies` or `dependency-groups`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if listed and isinstance(inner, str | dict) and key != "python":  # Poetry's `name = "^1.0"`
                yield key
            yield from _dependencies(inner, listed or key.endswith(("dependencies", "dependency-groups")))
    elif isinstance(value, list) and listed:
        yield from (each for each in value if isinstance(each, str))


def _without_comment(line: str) -> str:
    return re.sub(r"(?:^|\s)#.*", "", line)
