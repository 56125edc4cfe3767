"""Says whether torch_npu's fused operators can take a tensor, and tells the user when they cannot."""

import re
import warnings
from typing import Any

import torch
from torch import Tensor

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_CHIPS_WITH_FUSED_OPERATORS = re.compile(r"910B\d|910_9|Ascend95")
plain_only = False
"""Set where the fused operators are to be held against plain torch."""


class Unsupported(NotImplementedError):
    """An option that neither a fused operator nor plain torch can honour."""


def refuse(**options: Any) -> None:
    """Raise for the first of these options that was given."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise Unsupported(f"The substitute for the NPU has no `{name}`. Leave it out.")


def obstacle(tensor: Tensor) -> str:
    """Why no fused operator takes this tensor, or an empty text."""
    if tensor.device.type != "npu":
        return f"a tensor on the {tensor.device.type}"
    if plain_only:
        return "the reference run"
    if tensor.dtype not in _DTYPES:
        return str(tensor.dtype)
    if not tensor.numel():
        return "an empty tensor"
    return "" if _chip_has_fused_operators(tensor.device.index) else "this chip"


def is_capturing(tensor: Tensor) -> bool:
    return tensor.device.type == "npu" and torch.get_device_module("npu").is_current_stream_capturing()


def operators() -> Any:
    """torch_npu, imported late so that tensors on the CPU do not need it."""
    import torch_npu

    return torch_npu


def plain_path(reason: str) -> None:
    """Called before plain torch does the work of a fused operator."""
    if not torch.compiler.is_compiling():
        tell(
            f"torch_npu's fused operator does not support {reason}. Plain torch ran, which takes more time and memory."
        )


def tell(message: str) -> None:
    warnings.warn(message, stacklevel=3)


def _chip_has_fused_operators(index: int) -> bool:
    return bool(_CHIPS_WITH_FUSED_OPERATORS.search(operators().npu.get_device_name(index)))


_chip_has_fused_operators._dynamo_marked_constant = True  # type: ignore[attr-defined]  # run it, do not trace it
