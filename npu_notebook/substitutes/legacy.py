"""`torch.set_default_tensor_type` for the NPU's tensor types, which torch_npu refuses."""

from typing import Any

import torch

__all__ = ["set_default_tensor_type"]


def set_default_tensor_type(t: Any, usual: Any = None) -> None:
    """It sets the default dtype and device, and makes `torch.Tensor(...)` follow them."""
    name = t if isinstance(t, str) else f"{t.__module__}.{t.__qualname__}"
    on_npu = "npu." in name
    (usual or torch.set_default_tensor_type)(f"torch.{name.rpartition('.')[2]}" if on_npu else t)
    if on_npu or "__new__" in vars(torch.Tensor):
        torch.set_default_device("npu" if on_npu else None)
    if on_npu:
        torch.Tensor.__new__ = staticmethod(_new)  # type: ignore[method-assign]
    else:
        forget()


def forget() -> None:
    if "__new__" in vars(torch.Tensor):
        del torch.Tensor.__new__


def _new(cls: Any, *args: Any, **kwargs: Any) -> Any:
    made = torch._C.TensorBase.__new__(cls, *args, **kwargs)
    is_new = cls is torch.Tensor and not (kwargs or (args and isinstance(args[0], torch.Tensor)))
    return made.to(torch.get_default_device()) if is_new else made
