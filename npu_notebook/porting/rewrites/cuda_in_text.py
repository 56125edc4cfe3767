"""Strings that name an error message, an attribute or a command of CUDA."""

import ast
import re
from collections.abc import Iterator

from npu_notebook.catalog.launchers import GPU_FILES, GPU_PROBE_ADVICE, NVIDIA_SMI_ADVICE
from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.porting.dataflow.words import names_options
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import argument, last_name, string
from npu_notebook.porting.program import Program
from npu_notebook.shell.calls import nvidia_smi_calls

_BY_NAME = "This looks up a CUDA attribute by a name in a string. If the object is torch's, write npu."
_RENAMED = "This looks up a CUDA attribute by a name in a string. The edit assumes that the object is torch's."
_OUT_OF_MEMORY = (
    "On Ascend, the error message says NPU instead of CUDA. Catch torch.OutOfMemoryError, or look for 'out of memory'."
)
_COMMANDS = {"Popen", "call", "check_call", "check_output", "getoutput", "popen", "run", "system"}


def find(program: Program) -> Iterator[ScanFinding]:
    for test in program.nodes(ast.Compare) if program.mentions("of memory") else ():
        if (string(test.left) or "").lower().startswith("cuda out of memory"):
            yield program.finding(test.left, "out-of-memory-text", "approximate", _OUT_OF_MEMORY)
    for node in program.texts if program.mentions("nvidia") else ():
        is_sought = last_name(getattr(program.parents[node], "func", None)) in ("which", "find_executable")
        if (is_sought and node.value == "nvidia-smi") or re.match(GPU_FILES, node.value):
            yield program.finding(node, "gpu-probe", "approximate", GPU_PROBE_ADVICE)
    for call in program.calls.get("getattr", ()):
        if len(call.args) > 1 and string(call.args[1]) in ("cuda", "is_cuda"):
            yield from _attribute(program, call)
    for call in (*program.calls.get("import_module", ()), *program.calls.get("__import__", ())):
        name = string(argument(call, 0, "name")) or ""
        if name.startswith("torch.cuda"):
            yield program.finding(call, "attribute-by-name", "approximate", _BY_NAME)
        elif package := CUDA_ONLY.get(name.partition(".")[0]):
            yield program.finding(call, f"import {package.name}", "unsupported", package.alternative)
    for call in (call for name in _COMMANDS for call in program.calls.get(name, ())):
        if call.args and program.mentions("nvidia-smi") and _runs_nvidia_smi(program.text(call.args[0])):
            yield program.finding(call.args[0], "nvidia-smi", "approximate", NVIDIA_SMI_ADVICE)


def _attribute(program: Program, call: ast.Call) -> Iterator[ScanFinding]:
    owner, name = call.args[:2]
    if names_options(last_name(owner)) or program.guards.has_npu_branch(call):
        return
    is_tensors = string(name) == "is_cuda" and not program.project.objects.has_own_is_cuda
    if (is_tensors or program.names.api(owner) == "torch") and not program.guards.extension_behind(call):
        prefix = "is_" if is_tensors else ""
        portable = f"{program.quoted(prefix, call)} + {program.accelerator}" if prefix else program.accelerator
        edit = program.replace(name, portable if program.portable else program.quoted(f"{prefix}npu", call))
        yield program.finding(call, "attribute-by-name", "approximate", _RENAMED, [edit], needs=program.device_needs)
    else:
        yield program.finding(call, "attribute-by-name", "approximate", _BY_NAME)


def _runs_nvidia_smi(source: str) -> bool:
    """`source` is the code of a string, or of a list of strings."""
    return any(nvidia_smi_calls(re.sub(r"[\"',]", " ", source.lstrip("[(f'\" \n"))))
