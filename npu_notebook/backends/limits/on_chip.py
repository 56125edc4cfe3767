"""The limits of the real chip that is in use."""

import functools
import warnings

import torch

from npu_notebook.backends.limits.checker import Checker
from npu_notebook.catalog.chips import CHIPS


@functools.cache
def checker_for_this_chip(torch_npu: str | None = None) -> Checker:
    """Asking for the chip's name initialises the NPU, so this waits for the first operator."""
    name = torch.get_device_module("npu").get_device_name()
    if name not in CHIPS:
        warnings.warn(f"The limits of {name} are unknown, so none is predicted or worked around.", stacklevel=1)
    return Checker(CHIPS[name].generation if name in CHIPS else name, torch_npu)
