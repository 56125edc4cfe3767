"""Code that no edit touches, and whose meaning changes when a device says npu."""

import ast
from collections.abc import Iterator

from npu_notebook.porting.dataflow.steps import Destination
from npu_notebook.porting.findings import FROM_OUTSIDE, ScanFinding
from npu_notebook.porting.parsing.index import last_name
from npu_notebook.porting.program import Program

_POSITIONS_IN_CUDA = (len("cuda"), len("cuda:"))
_SLICED = (
    "This assumes that the name has four letters, like `cuda`, but `npu` has three. Use .type and .index of a "
    "torch.device."
)
_IN_A_PATH = (
    "The device's name becomes part of a path or a name, which will now say npu. Check the files or keys that use the "
    "old name."
)
_FOREIGN = (
    "This now says npu, and the library that receives it has no NPU support. Give it the CPU, or keep the transfer on."
)
_NEIGHBOUR = "This now says npu, and goes to a file that was not scanned. Port the whole folder at once."
_OUTSIDE = "This device or backend comes from outside the scanned files. Give npu or hccl there."


def slices(program: Program) -> Iterator[ScanFinding]:
    for node in program.nodes(ast.Subscript):
        bounds = (node.slice.lower, node.slice.upper) if isinstance(node.slice, ast.Slice) else (node.slice,)
        if (
            any(isinstance(bound, ast.Constant) and bound.value in _POSITIONS_IN_CUDA for bound in bounds)
            and not last_name(node.value).endswith(("s", "list"))
            and program.project.strings.names_the_npu(node.value)
        ):
            yield program.finding(node, "device-slice", "approximate", _SLICED)


def destinations(program: Program) -> Iterator[ScanFinding]:
    project = program.project
    for node in project.strings.arriving_at(Destination.PATH).get(program, ()):
        yield program.finding(node, "device-in-path", "approximate", _IN_A_PATH)
    for node in project.strings.arriving_at(Destination.FOREIGN).get(program, ()):
        yield program.finding(node, "device-for-cuda-library", "unsupported", _FOREIGN)
    for node in project.strings.arriving_at(Destination.NEIGHBOUR).get(program, ()):
        yield program.finding(node, "device-for-unscanned-code", "approximate", _NEIGHBOUR)
    for node in project.strings.unseen_devices.get(program, ()):
        yield program.finding(node, FROM_OUTSIDE, "approximate", _OUTSIDE)
