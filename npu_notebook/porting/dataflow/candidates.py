"""The strings that are spelled like a CUDA device, backend or tensor type, in code and in settings."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from npu_notebook.catalog.devices import spells_backend, spells_device, translate_tensor_type
from npu_notebook.porting.dataflow.steps import Destination, Setting, Step
from npu_notebook.porting.dataflow.words import names_a_backend, names_a_device
from npu_notebook.porting.parsing.index import string
from npu_notebook.porting.parsing.source import Source

_WORD = re.compile(r"(?<![a-z])(?:(cuda)|nccl)(?![a-z])|^(cud?)$", re.IGNORECASE)
_DEVICE_LIST = re.compile(r"(?:(?:cuda|cpu)(?::\d+)?, ?)+(?:cuda|cpu)(?::\d+)?")
_MAX_PATTERN_CHARACTERS = 60


@dataclass(frozen=True, eq=False)
class Kind:
    destination: Destination
    is_named: Callable[[str], bool]
    made_by: tuple[str, ...]
    """The functions of torch that give such a value."""


DEVICE = Kind(Destination.DEVICE, names_a_device, ("type", "current_accelerator", "get_default_device"))
BACKEND = Kind(Destination.BACKEND, names_a_backend, ("get_backend", "get_default_backend_for_device"))


@dataclass(frozen=True)
class Candidate:
    step: Step
    """A literal, an f-string, a `Setting`, or the keyword in `dict(cuda=…)`."""
    text: str
    """The value; for an f-string, up to its first field."""
    kind: Kind
    rule: str = "device-string"
    is_loose: bool = False
    """Whether it only holds the word, as a pattern does. Then it matters only where it is compared with a device."""


def candidates_in(program: Source, settings: list[Setting]) -> Iterator[Candidate]:
    for constant in program.texts:
        text = constant.value
        if (len(text) > _MAX_PATTERN_CHARACTERS and not text.startswith("cuda")) or not _WORD.search(text):
            continue
        whole = program.parents[constant]
        if not isinstance(whole, ast.JoinedStr):
            yield _candidate(constant, text)
        elif whole.values[0] is constant:
            rest = "".join(string(piece) or "" for piece in whole.values[1:])
            is_device = text in ("cuda:", "cuda") and re.fullmatch(r":?\d*", rest)
            if is_device or len(whole.values) == 1 or text == "torch.cuda.":
                yield _candidate(whole, text)
    for setting in settings:
        yield _candidate(setting, setting.text.lower() if spells_device(setting.text.lower()) else setting.text)
    for call in program.calls.get("dict", ()):
        for keyword in call.keywords:
            if keyword.arg in ("cuda", "nccl"):
                yield _candidate(keyword, keyword.arg)


def _candidate(step: Step, text: str) -> Candidate:
    if spells_device(text) or _DEVICE_LIST.fullmatch(text):
        return Candidate(step, text, DEVICE)
    if spells_backend(text):
        return Candidate(step, text, BACKEND, "backend-string")
    if re.fullmatch(r"cuda:[{%$]\S*", text):  # a template of any other kind
        return Candidate(step, text, DEVICE)
    if translate_tensor_type(text) or text in ("torch.cuda.", "torch.cuda.{}", "torch.cuda.%s"):
        return Candidate(step, text, DEVICE, "tensor-type-string")
    if "nccl" in text.lower():
        return Candidate(step, text, BACKEND, "backend-string", is_loose=True)
    return Candidate(step, text, DEVICE, is_loose=True)
