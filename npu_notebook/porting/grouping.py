"""Divides the files into groups between which no value passes. It only searches text, so it may link too many."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npu_notebook.catalog.environment import VARIABLES
from npu_notebook.errors import InputError
from npu_notebook.porting.dataflow.steps import closure
from npu_notebook.porting.files import documents
from npu_notebook.porting.files.kinds import SETTINGS, lists_requirements
from npu_notebook.porting.parsing.modules import ModuleFinder
from npu_notebook.porting.settings.values import names_given
from npu_notebook.porting.workers import map_on_cores

MAX_GROUP_BYTES = 12 * documents.MIB
"""A group's syntax trees are in memory together."""
_NOTEBOOKS_PER_MESSAGE = 64
_OUTSIDE = "outside"
"""Stands for every launcher and settings file, since which code reads which is seldom written down."""

_IMPORT = re.compile(r"import[ \t]+(\([^)]{0,2000}\)|[^\n#;]{1,500})")
_FROM = re.compile(r"from[ \t]+([\w.]+)[ \t]+$")
_CODE_FILE = re.compile(r"(?<![\w-])[\w-]{1,100}\.(?:py|ipynb)\b")
_OF_INTEREST = re.compile(r"cuda|nccl|nvidia|nvcr|gpu|pip|tensorrt|torch\.", re.IGNORECASE)
_NAMES_A_DEVICE = re.compile(r"(?<![\w/.])(?:cuda|(?i:nccl))(?![\w/.-])")
_LOWER_CASE_KEY = re.compile("|".join(VARIABLES).lower())
_LOADS_PYTHON = ("exec(", "importlib", "__import__", "runpy", "fromfile(")
_READS_FROM_OUTSIDE = re.compile(
    r"argparse|argv|environ|getenv|yaml|json|toml|hydra|omegaconf|[cC]onfig|importlib|__import__|runpy|exec\(|fire|click|typer|tyro|absl"
)


@dataclass
class Groups:
    groups: list[list[Path]] = field(default_factory=list)
    given: set[str] = field(default_factory=set)
    """The names of the options and keys in all launchers and settings."""
    cut: list[Path] = field(default_factory=list)
    """The first file of each part of a group that was too large."""
    too_large: list[Path] = field(default_factory=list)
    """Files in a format of settings, and of a size that only data has."""


def group_files(kinds: dict[Path, str]) -> Groups:
    result, texts = Groups(), {}
    notebooks = [path for path in kinds if path.suffix.lower() == ".ipynb"]
    read_code = functools.partial(_code_of_notebook, only_notebooks=len(notebooks) == len(kinds))
    code = dict(zip(notebooks, map_on_cores(read_code, notebooks, _NOTEBOOKS_PER_MESSAGE), strict=True))
    for path, kind in kinds.items():
        text = code[path] if path in code else _text(path, kind)
        if kind in (*SETTINGS, "shell"):
            result.given |= names_given(text or "")
            result.given |= {"argv"} if text and kind == "shell" and _NAMES_A_DEVICE.search(text) else set()
        if kind in SETTINGS and not lists_requirements(path):
            if text is None and os.path.isfile(path) and os.path.getsize(path) > documents.MAX_CODE_BYTES:
                result.too_large.append(path)
                continue
            if text is not None and not _OF_INTEREST.search(path.name + text):
                continue
        texts[path] = text or ""
    links: dict[Path | str, list[Path | str]] = defaultdict(list)
    for one, other in _links(texts, kinds):
        links[one].append(other)
        links[other].append(one)
    done: set[Path | str] = set()
    for path in texts:
        if path not in done:
            members = closure([path], links)
            done |= members
            parts = list(_within_the_limit(sorted(each for each in members if isinstance(each, Path)), texts))
            result.groups += parts
            result.cut += [part[0] for part in parts if len(parts) > 1]
    return result


def _text(path: Path, kind: str) -> str | None:
    """Good enough to search, whatever the encoding. None if it cannot be read, which the analysis then reports."""
    if kind in ("kernel", "requirements"):
        return ""
    try:
        return documents.read_bytes(path, documents.MAX_CODE_BYTES).replace(b"\0", b"").decode("utf-8", "replace")
    except InputError:
        return None


def _code_of_notebook(path: Path, only_notebooks: bool) -> str | None:
    """Among notebooks alone, only `%run` links one to another."""
    try:
        data = documents.read_bytes(path, documents.MAX_NOTEBOOK_BYTES)
        if only_notebooks and (b"%" not in data or b"%run" not in data):
            return ""
        return "\n".join(cell.text for cell in documents.notebook(str(path), data).cells)
    except InputError:
        return None


def _links(texts: dict[Path, str], kinds: dict[Path, str]) -> Iterator[tuple[Path | str, Path | str]]:
    code = {os.path.abspath(path): path for path in texts if kinds[path] == "python"}
    finder = ModuleFinder(path for path in code if not path.endswith(".ipynb"))
    by_name = {path.name for path in code.values()}
    named: set[str] = set()
    for absolute, path in code.items():
        for module in _imports(texts[path]):
            yield from ((path, code[found]) for found in finder.find(absolute, module))
    for path, text in texts.items():
        mentioned = by_name.intersection(_CODE_FILE.findall(text)) if ".py" in text or ".ipynb" in text else ()
        named.update(mentioned)
        yield from ((path, name) for name in mentioned)
    yield from ((path, path.name) for path in code.values() if path.name in named)

    launchers = [path for path in texts if kinds[path] != "python"]
    if any(word in text for text in texts.values() for word in _LOADS_PYTHON):
        launchers += [path for path in code.values() if _holds_settings(path, texts[path])]
    if any(_NAMES_A_DEVICE.search(texts[path]) or _LOWER_CASE_KEY.search(texts[path]) for path in launchers):
        yield from ((path, _OUTSIDE) for path in launchers if texts[path])
        yield from ((path, _OUTSIDE) for path in code.values() if _READS_FROM_OUTSIDE.search(texts[path]))


def _holds_settings(path: Path, text: str) -> bool:
    """Python that importlib or exec may load."""
    return path.suffix == ".py" and ("import " not in text or "conf" in "".join(path.parts[-3:]).lower())


def _imports(text: str) -> Iterator[str]:
    for found in _IMPORT.finditer(text):
        source = _FROM.search(text, max(found.start() - 200, 0), found.start())
        prefix = source[1] + "." * (not source[1].endswith(".")) if source else ""
        yield from [source[1]] if source else ()
        for name in re.findall(r"[\w.]+", found[1]):
            yield from (prefix + name, name.partition(".")[0])


def _within_the_limit(paths: Sequence[Path], texts: dict[Path, str]) -> Iterator[list[Path]]:
    part: list[Path] = []
    size = 0
    for path in paths:
        if part and size + len(texts[path]) > MAX_GROUP_BYTES:
            yield part
            part, size = [], 0
        part.append(path)
        size += len(texts[path])
    yield part
