"""Fields of `get_device_properties()` that are None on Ascend."""

from collections.abc import Iterator

from npu_notebook.catalog.chips import CUDA_ONLY_PROPERTIES
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import last_name
from npu_notebook.porting.program import Program

_PROPERTY = "torch_npu gives None for this. To choose a dtype, use torch.npu.is_bf16_supported()."


def find(program: Program) -> Iterator[ScanFinding]:
    calls = set(program.calls.get("get_device_properties", ()))
    holders = {program.name_given_to(call) for call in calls} - {None, ""}
    fields = [node for name in CUDA_ONLY_PROPERTIES for node in program.attributes(name)] if calls else []
    for node in sorted(fields, key=program.span):
        if node.value in calls or last_name(node.value) in holders:
            yield program.finding(program.last_part(node), "cuda-property", "unsupported", _PROPERTY)
