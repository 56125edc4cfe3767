"""The chip's fused attention, for the calls that the CPU's fused kernel cannot take, such as those with dropout.

The scores are worked out on the host and never kept, so the device holds only what the chip's kernel holds.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from npu_notebook.backends.emulator import limits
from npu_notebook.backends.emulator.runtime import runtime
from npu_notebook.backends.limits import Checker
from npu_notebook.backends.untraced import hide_from_dynamo

_REFUSED, _MATH, _FUSED = range(3)  # ChipPath of attention.h
_STATISTICS = 16  # the kernel keeps a maximum and a sum for each row, each eight floats wide
_checker = functools.cache(Checker)


@functools.cache
def install() -> tuple[torch.library.Library, ...]:
    """The kernels last as long as the libraries that are returned, which the cache keeps."""
    ours, aten = torch.library.Library("npu_memory", "IMPL"), torch.library.Library("aten", "IMPL")
    for kernel in (_path, _forward, _backward):
        hide_from_dynamo(kernel.__code__)
    ours.impl("attention_path", _path, "CPU")
    aten.impl("_scaled_dot_product_fused_attention_overrideable", _forward, "PrivateUse1")
    aten.impl("_scaled_dot_product_fused_attention_overrideable_backward", _backward, "PrivateUse1")
    return ours, aten


def _path(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool) -> int:
    checker = _checker(runtime.chip.generation, runtime.settings.torch_npu)
    with torch._C.DisableTorchFunction():
        call = (query, key, value, mask, 0.0, is_causal)
        finding = checker.check(torch.ops.aten.scaled_dot_product_attention.default, call, {})
        if query.dtype == torch.float64:
            return _MATH
    return {"refused": _REFUSED, "slow": _MATH}.get(finding.effect if finding else "", _FUSED)


def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    p: float = 0.0,
    is_causal: bool = False,
    debug: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    with limits.unchecked():
        rows = query.shape[:-1]
        # As `dropout` would draw, so that a program gets the same numbers whichever path its attention takes.
        seed = torch.tensor(runtime.native.npu_next_seed(query.device.index) if p else 0, device="cpu")
        weights = _weights(query, key, bias, is_causal, scale)
        output = (weights * _kept(weights, p, seed)) @ _for_each_head(value, query)
        statistics = query.new_zeros((*rows, _STATISTICS), dtype=torch.float32)
        # The chip keeps a bit for each score that dropout may drop.
        bits = query.new_empty((rows.numel() * key.shape[-2] + 7) // 8 if p else 0, dtype=torch.uint8)
        nothing = query.new_empty(0)
        return _like(output, query), statistics, nothing, nothing, rows[-1], key.shape[-2], seed, bits, nothing


def _backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    *saved: Any,
    scale: float | None = None,
) -> tuple[Tensor | None, ...]:
    """The bias comes from a bool mask, so it has no gradient."""
    p, is_causal, seed, _ = saved[-4:]
    with limits.unchecked():
        weights, grad = _weights(query, key, bias, is_causal, scale), grad.cpu().float()
        kept = _kept(weights, p, seed)
        of_value = (weights * kept).mT @ grad
        of_weights = (grad @ _for_each_head(value, query).mT) * kept
        of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True)) * _scale(query, scale)
        of_key = of_scores.mT @ query.cpu().float()
        of_key, of_value = (each.unflatten(1, (key.shape[1], -1)).sum(2) for each in (of_key, of_value))
        of_query = of_scores @ _for_each_head(key, query)
        return _like(of_query, query), _like(of_key, key), _like(of_value, value), None


def _weights(query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None) -> Tensor:
    scores = query.cpu().float() @ _for_each_head(key, query).mT * _scale(query, scale)
    if bias is not None:
        scores = scores + bias.cpu()
    if is_causal:
        scores = scores + scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
    return scores.softmax(-1).masked_fill(scores.amax(-1, keepdim=True) == -torch.inf, 0)


def _kept(weights: Tensor, p: float, seed: Tensor) -> Tensor | float:
    """What dropout multiplies the weights by. Backward draws it again from the same seed."""
    if p in (0, 1):
        return 1 - p
    return torch.empty_like(weights).bernoulli_(1 - p, generator=torch.Generator().manual_seed(int(seed))) / (1 - p)


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    return shared.cpu().float().repeat_interleave(query.shape[1] // shared.shape[1], 1)


def _scale(query: Tensor, scale: float | None) -> float:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _like(result: Tensor, model: Tensor) -> Tensor:
    return result.to(model.dtype).contiguous().to(model.device)
