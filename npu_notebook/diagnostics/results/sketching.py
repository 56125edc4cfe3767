"""Takes a tensor's fingerprint, out of sight of the program."""

import functools
import math
import random
from typing import Any

import numpy
import torch

from npu_notebook.diagnostics.results.numbers import Values

_PROJECTIONS, _HEAD = 4, 3
_COLUMNS, _ROWS = 509, 1021
"""A tensor is projected in blocks of this shape. Primes, so that no layout of a tensor falls in step with them."""


def readable(value: Any) -> torch.Tensor | None:
    """The plain tensor on the NPU that this is or wraps, if it has values now."""
    if not isinstance(value, torch.Tensor):
        return None
    value = getattr(value, "_local_tensor", value)  # a DTensor's
    is_plain = type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and not torch.nn.parameter.is_lazy(
        value
    )
    if not is_plain or value.device.type != "npu" or value.is_nested or value.layout != torch.strided:
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(value) or torch._is_functional_tensor(value):
        return None
    return value if value.numel() and value.untyped_storage().nbytes() else None  # FSDP frees that


def values_of(tensor: torch.Tensor) -> Values:
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
        torch.no_grad(),
    ):
        host = torch._C.TensorBase.cpu(tensor.detach())
        host = torch.view_as_real(host.resolve_conj()) if host.is_complex() else host.resolve_neg()
        flat = (host.float() if host.is_floating_point() and host.itemsize < 8 else host.double()).numpy().ravel()
    nans = infinities = 0
    with numpy.errstate(all="ignore"):
        scale = 1.0
        if not 1e-30 < (squares := float(flat @ flat)) < math.inf:
            nans, infinities = int(numpy.isnan(flat).sum()), int(numpy.isinf(flat).sum())
            flat = numpy.nan_to_num(flat, posinf=0, neginf=0)
            scale = min(float(abs(flat).max()), 1e290) or 1.0
            flat = numpy.clip(flat / scale, -1, 1)
            squares = float(flat @ flat)
        sketch, head = (tuple(each * scale for each in part.tolist()) for part in (_projected(flat), flat[:_HEAD]))
    dtype = str(tensor.dtype).removeprefix("torch.")
    return Values(tuple(tensor.shape), dtype, math.sqrt(squares) * scale, sketch, head, nans, infinities)


def zeros_like(values: Values) -> Values:
    return Values(values.shape, values.dtype, 0.0, (0.0,) * _PROJECTIONS, (0.0,) * len(values.head))


def _projected(flat: Any) -> Any:
    """Each value's weight is a product of three random signs: of its block, its row and its column."""
    of_blocks, of_rows, of_columns = _signs()
    total = numpy.zeros(_PROJECTIONS)
    for number, start in enumerate(range(0, len(flat), _ROWS * _COLUMNS)):
        block = flat[start : start + _ROWS * _COLUMNS]
        rows, rest = divmod(len(block), _COLUMNS)
        found = of_rows[:, rows % _ROWS] * (of_columns[:, :rest] @ block[len(block) - rest :])
        if rows:
            found += (of_rows[:, :rows] @ block[: rows * _COLUMNS].reshape(rows, _COLUMNS) * of_columns).sum(1)
        total += found * of_blocks[:, number % _ROWS]
    return total


@functools.cache
def _signs() -> list[Any]:
    """Times sizes near 1, or two swapped values would often cancel. `random()` is the same in every Python."""
    source = random.Random(0)
    drawn = [
        [[source.random() * 2 - 1 for _ in range(size)] for _ in range(_PROJECTIONS)]
        for size in (_ROWS, _ROWS, _COLUMNS)
    ]
    return [(numpy.copysign(0.7, rows) + numpy.multiply(0.6, rows)).astype("float32") for rows in drawn]
