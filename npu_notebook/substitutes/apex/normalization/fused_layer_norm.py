"""Layer norm and RMS norm, as modules and as functions."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._core import choice
from ..._core.norms import normalize

__all__ = [
    "FusedLayerNorm",
    "FusedRMSNorm",
    "MixedFusedLayerNorm",
    "MixedFusedRMSNorm",
    "fused_layer_norm",
    "fused_layer_norm_affine",
    "fused_rms_norm",
    "fused_rms_norm_affine",
    "mixed_dtype_fused_layer_norm_affine",
    "mixed_dtype_fused_rms_norm_affine",
]

Shape = Sequence[int]


def fused_layer_norm_affine(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return normalize(_prepared(input, memory_efficient), normalized_shape, weight, bias, eps, rms=False)


def fused_layer_norm(
    input: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return fused_layer_norm_affine(input, None, None, normalized_shape, eps, memory_efficient)


def fused_rms_norm_affine(
    input: Tensor, weight: Tensor | None, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return normalize(_prepared(input, memory_efficient), normalized_shape, weight, None, eps, rms=True)


def fused_rms_norm(input: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False) -> Tensor:
    return fused_rms_norm_affine(input, None, normalized_shape, eps, memory_efficient)


def mixed_dtype_fused_layer_norm_affine(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return _mixed(_prepared(input, memory_efficient), normalized_shape, weight, bias, eps, rms=False)


def mixed_dtype_fused_rms_norm_affine(
    input: Tensor, weight: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return _mixed(_prepared(input, memory_efficient), normalized_shape, weight, None, eps, rms=True)


class _Norm(nn.Module):
    _rms: bool

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        self.normalized_shape = torch.Size(
            normalized_shape if isinstance(normalized_shape, Iterable) else [normalized_shape]
        )
        self.eps, self.elementwise_affine, self.memory_efficient = eps, elementwise_affine, memory_efficient
        self.weight = nn.Parameter(torch.ones(self.normalized_shape)) if elementwise_affine else None
        if not self._rms:
            self.bias = nn.Parameter(torch.zeros(self.normalized_shape)) if elementwise_affine else None

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            nn.init.constant_(parameter, 1 if name == "weight" else 0)

    def forward(self, input: Tensor) -> Tensor:
        x, bias = _prepared(input, self.memory_efficient), None if self._rms else self.bias
        return normalize(x, self.normalized_shape, self.weight, bias, self.eps, self._rms)

    def extra_repr(self) -> str:
        return f"{tuple(self.normalized_shape)}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"


class FusedLayerNorm(_Norm):
    _rms = False


class FusedRMSNorm(_Norm):
    _rms = True


class _MixedNorm(_Norm):
    weight: nn.Parameter

    def __init__(
        self, normalized_shape: int | Shape, eps: float = 1e-5, *, memory_efficient: bool = False, **kwargs: Any
    ) -> None:
        """As in apex, other options are ignored."""
        if not kwargs.get("elementwise_affine", True):
            raise RuntimeError(f"{type(self).__name__} needs a weight, so elementwise_affine cannot be False.")
        super().__init__(normalized_shape, eps, True, memory_efficient)

    def forward(self, input: Tensor) -> Tensor:
        x, bias = _prepared(input, self.memory_efficient), None if self._rms else self.bias
        return _mixed(x, self.normalized_shape, self.weight, bias, self.eps, self._rms)


class MixedFusedLayerNorm(_MixedNorm, FusedLayerNorm):
    pass


class MixedFusedRMSNorm(_MixedNorm, FusedRMSNorm):
    pass


def _mixed(x: Tensor, shape: Shape, weight: Tensor, bias: Tensor | None, eps: float, rms: bool) -> Tensor:
    """The result has the weight's dtype, except under autocast."""
    wide = x.to(torch.promote_types(x.dtype, weight.dtype))
    return normalize(wide, shape, weight, bias, eps, rms).to(x.dtype if _autocasts(x) else weight.dtype)


def _autocasts(x: Tensor) -> bool:
    return x.device.type == "npu" and torch.is_autocast_enabled("npu")


def _prepared(x: Tensor, memory_efficient: bool) -> Tensor:
    """Under autocast, apex's norms work in the narrow dtype, where torch's work in float32."""
    if memory_efficient:
        choice.tell("memory_efficient=True saves no memory here: the input is kept for the backward pass.")
    if _autocasts(x):
        return x.to(torch.get_autocast_dtype("npu"))
    return x
