"""Libraries ask once which device there is. When one appears or is hidden, their answers are brought up to date."""

import re
import sys
from types import ModuleType
from typing import Any, Union

import torch

_CACHED_PROBES = (
    "accelerate.utils.imports",
    "diffusers.utils.import_utils",
    "diffusers.utils.torch_utils",
    "lightning.fabric.accelerators.cuda",
    "lightning_fabric.accelerators.cuda",
    "peft.import_utils",
    "transformers.utils.import_utils",
)
_ABOUT_DEVICES = re.compile(r"npu|cuda|gpu|device|accelerator|bf16|fp16|tf32|flash")
_FLAGS = (
    ("diffusers.utils.import_utils", "_torch_npu_available"),
    ("mmengine.device.utils", "IS_NPU_AVAILABLE"),
    ("transformers.integrations.sdpa_attention", "_is_torch_npu_available"),
)


def refresh() -> None:
    npu = getattr(torch, "npu", None)
    present = npu is not None and sys.modules.get("torch_npu") is not None and npu.is_available()
    for module in filter(None, map(sys.modules.get, _CACHED_PROBES)):
        for name, value in list(vars(module).items()):
            if _ABOUT_DEVICES.search(name) and hasattr(value, "cache_clear"):
                value.cache_clear()
    getattr(getattr(torch, "get_device_module", None), "cache_clear", bool)()
    for home, flag in _FLAGS:
        if hasattr(sys.modules.get(home), flag):
            setattr(sys.modules[home], flag, present)
    if present:
        _supply_skipped_imports(sys.modules["torch_npu"])
    other = "cuda" if torch.version.cuda and torch.cuda.is_available() else "cpu"
    if devices := sys.modules.get("mmengine.device.utils"):
        _refresh_mmengine(devices, present, other)
    if states := sys.modules.get("accelerate.state"):
        _refresh_accelerate(states, present, other)


def _supply_skipped_imports(torch_npu: ModuleType) -> None:
    """A module that loaded before the device appeared has skipped `if is_torch_npu_available(): import torch_npu`."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("diffusers.", "transformers.")) and "is_torch_npu_available" in vars(module):
            vars(module).setdefault("torch_npu", torch_npu)
            vars(module).setdefault("npu_fusion_attention", torch_npu.npu_fusion_attention)


def _refresh_mmengine(devices: Any, present: bool, other: str) -> None:
    if not present and devices.DEVICE != "npu":
        return
    devices.DEVICE = "npu" if present else other
    structures: Any = sys.modules.get("mmengine.structures.instance_data")
    if structures is not None:
        types, union = torch.get_device_module("npu" if present else "cuda"), Union.__getitem__  # it reads `__args__`
        masks = structures.BoolTypeTensor = union((torch.BoolTensor, types.BoolTensor))
        indices = structures.LongTypeTensor = union((torch.LongTensor, types.LongTensor))
        structures.IndexType = union((str, slice, int, list, indices, masks, structures.np.ndarray))


def _refresh_accelerate(states: ModuleType, present: bool, other: str) -> None:
    """Every Accelerator shares these dictionaries, so one that was made earlier follows too."""
    for shared in (states.PartialState._shared_state, states.AcceleratorState._shared_state):
        device = shared.get("device")
        if device is not None and not shared.get("_cpu") and (present != (device.type == "npu")):
            shared["device"] = torch.device("npu" if present else other)
