"""Libraries that run without CUDA, but reach an accelerator only through it."""

import ast
import re
from collections.abc import Iterator

from npu_notebook.catalog.cuda_libraries import (
    ASCEND_PROVIDER,
    CUDA_ONLY_CALLS,
    CUDA_PROVIDER,
    FLOAT8_CALLS,
    KNOW_ONLY_CUDA,
    NVIDIA_PROVIDERS,
    PROVIDER_ADVICE,
    Library,
)
from npu_notebook.porting.edits import narrowed
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import argument
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.program import Program
from npu_notebook.porting.settings.reading import is_prose

_PROVIDER = "onnx-provider"


def know_only_cuda(program: Program) -> Iterator[ScanFinding]:
    """One finding for each library and file, at its first import."""
    waiting = program.names.packages & KNOW_ONLY_CUDA.keys()
    for alias in sorted(program.nodes(ast.alias), key=program.position) if waiting else ():
        api = program.names.imported(alias)
        package = api.partition(".")[0]
        if package in waiting and not program.project.imports.is_scanned(program, api):
            waiting.remove(package)
            if _chooses_its_device(program, library := KNOW_ONLY_CUDA[package]):
                yield program.finding(program.parents[alias], f"import {package}", "approximate", library.advice)


def _chooses_its_device(program: Program, library: Library) -> bool:
    if library.keyword:
        return any(keyword.arg == library.keyword for keyword in program.nodes(ast.keyword))
    if not library.names:
        return True
    for call in program.nodes(ast.Call):
        parts = (program.names.api(call.func) or "").split(".")
        if (
            parts[0] == library.package
            and parts[-1] in library.names
            and argument(call, library.position, "device") is None
        ):
            return True
    return False


def cuda_only_calls(program: Program) -> Iterator[ScanFinding]:
    for name, advice in (CUDA_ONLY_CALLS | ({} if program.chip.generation == "950" else FLOAT8_CALLS)).items():
        for call in program.calls.get(name, ()):
            yield program.finding(call.func, name, "unsupported", advice)


def onnx_providers(program: Program) -> Iterator[ScanFinding]:
    """The check that chooses a provider now means the NPU, so the provider must not stay CUDA's."""
    if not program.mentions("ExecutionProvider") or program.mentions(ASCEND_PROVIDER):
        return
    for node in program.texts:
        if node.value in NVIDIA_PROVIDERS and not is_prose(program, node):
            old = program.text(node)
            new = old.replace(CUDA_PROVIDER, ASCEND_PROVIDER)
            if program.portable and new != old:
                new = f"({new} if {program.accelerator} == {program.quoted('npu', node)} else {old})"
            edits = [narrowed(program.span(node)[0], old, new)] if new != old else []
            needs = program.device_needs if program.portable and edits else ()
            yield program.finding(node, _PROVIDER, "unsupported", PROVIDER_ADVICE, edits, action="review", needs=needs)
    for spot in program.project.readings[program].shell:
        for found in re.compile("|".join(NVIDIA_PROVIDERS)).finditer(spot.code.text, spot.start, spot.end):
            yield program.finding(Spot(spot.code, *found.span()), _PROVIDER, "unsupported", PROVIDER_ADVICE)
