"""xFormers' attention biases. Each is a pattern, and some also divide the tokens into sequences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...._core.pattern import Pattern
from ._lengths import Lengths

__all__ = [
    "AttentionBias",
    "BlockDiagonalCausalFromBottomRightMask",
    "BlockDiagonalCausalLocalAttentionFromBottomRightMask",
    "BlockDiagonalCausalLocalAttentionMask",
    "BlockDiagonalCausalMask",
    "BlockDiagonalCausalWithOffsetPaddedKeysMask",
    "BlockDiagonalMask",
    "BlockDiagonalPaddedKeysMask",
    "LocalAttentionFromBottomRightMask",
    "LowerTriangularFromBottomRightLocalAttentionMask",
    "LowerTriangularFromBottomRightMask",
    "LowerTriangularMask",
    "LowerTriangularMaskWithTensorBias",
]

_CAUSAL, _CAUSAL_FROM_TOP_LEFT = Pattern(after=0), Pattern(after=0, top_left=True)


class AttentionBias:
    pattern = Pattern()

    def to(self, device: Any) -> "AttentionBias":
        """Lengths stay on the host, where the fused operator wants them."""
        return self

    def materialize(self, shape: Sequence[int], dtype: torch.dtype = torch.float32, device: Any = "cpu") -> Tensor:
        hidden = self._hidden(shape[-2], shape[-1], device)
        mask = torch.zeros(tuple(shape), dtype=dtype, device=device).masked_fill(hidden, -torch.inf)
        return mask if self.pattern.bias is None else mask + self.pattern.bias

    def _hidden(self, queries: int, keys: int, device: Any) -> Tensor:
        return self.pattern.hidden(queries, keys, device)


class LowerTriangularMask(AttentionBias):
    pattern = _CAUSAL_FROM_TOP_LEFT

    def __init__(self, device: Any = None) -> None:
        """The mask holds no tensor, so it has no device."""

    def add_bias(self, bias: Tensor) -> "LowerTriangularMaskWithTensorBias":
        return LowerTriangularMaskWithTensorBias(bias)


class LowerTriangularMaskWithTensorBias(LowerTriangularMask):
    def __init__(self, bias: Tensor) -> None:
        self._bias, self.pattern = bias, replace(_CAUSAL_FROM_TOP_LEFT, bias=bias)

    def to(self, device: Any) -> "LowerTriangularMaskWithTensorBias":
        return LowerTriangularMaskWithTensorBias(self._bias.to(device))


class LowerTriangularFromBottomRightMask(AttentionBias):
    pattern = _CAUSAL

    def make_local_attention(self, window_size: int) -> "LowerTriangularFromBottomRightLocalAttentionMask":
        return LowerTriangularFromBottomRightLocalAttentionMask(window_size)


class LowerTriangularFromBottomRightLocalAttentionMask(LowerTriangularFromBottomRightMask):
    def __init__(self, _window_size: int) -> None:
        self._window_size, self.pattern = _window_size, _within(_CAUSAL, _window_size)


class LocalAttentionFromBottomRightMask(AttentionBias):
    def __init__(self, window_left: int, window_right: int) -> None:
        if min(window_left, window_right) < 0:
            raise ValueError(f"The sides of a window cannot be negative, but they are {window_left}, {window_right}.")
        self.window_left, self.window_right = window_left, window_right
        self.pattern = Pattern(before=window_left, after=window_right)


class Blocks(AttentionBias):
    """Each sequence of queries sees only its own sequence of keys."""

    def __init__(
        self,
        q_seqinfo: Lengths,
        k_seqinfo: Lengths,
        _batch_sizes: Sequence[int] | None = None,
        _window_size: int | None = None,
    ) -> None:
        if len(q_seqinfo.seqlen_py) != len(k_seqinfo.seqlen_py):
            raise ValueError("Queries and keys must have the same number of sequences.")
        self.q_seqinfo, self.k_seqinfo, self._batch_sizes = q_seqinfo, k_seqinfo, _batch_sizes
        if _window_size is not None:
            self._window_size, self.pattern = _window_size, _within(self.pattern, _window_size)

    def _hidden(self, queries: int, keys: int, device: Any) -> Tensor:
        hidden = torch.ones(queries, keys, dtype=torch.bool, device=device)
        for (top, bottom), (left, right) in zip(self.q_seqinfo.intervals(), self.k_seqinfo.intervals(), strict=True):
            hidden[top:bottom, left:right] = self.pattern.hidden(bottom - top, right - left, device)
        return hidden


class BlockDiagonalMask(Blocks):
    @classmethod
    def from_seqlens(
        cls, q_seqlen: Sequence[int], kv_seqlen: Sequence[int] | None = None, *, device: Any = None
    ) -> "BlockDiagonalMask":
        return cls(Lengths(q_seqlen), Lengths(q_seqlen if kv_seqlen is None else kv_seqlen))

    @classmethod
    def from_tensor_list(cls, tensors: Sequence[Tensor]) -> tuple["BlockDiagonalMask", Tensor]:
        mask, joined, _, _ = cls.from_tensor_lists_qkv(tensors, tensors)
        return mask, joined

    @classmethod
    def from_tensor_lists_qkv(
        cls, tensors_q: Sequence[Tensor], tensors_k: Sequence[Tensor], tensors_v: Sequence[Tensor] | None = None
    ) -> tuple["BlockDiagonalMask", Tensor, Tensor, Tensor | None]:
        queries, keys = (Lengths([x.shape[1] for x in side for _ in range(len(x))]) for side in (tensors_q, tensors_k))
        q = _joined(tensors_q)
        k = q if tensors_k is tensors_q else _joined(tensors_k)
        return cls(queries, keys, [len(x) for x in tensors_q]), q, k, _joined(tensors_v) if tensors_v else None

    def split(self, tensor: Tensor) -> list[Tensor]:
        return self.q_seqinfo.split(tensor, self._batch_sizes)

    split_queries = split

    def split_kv(self, tensor: Tensor) -> list[Tensor]:
        return self.k_seqinfo.split(tensor, self._batch_sizes)

    def make_causal(self) -> Blocks:
        return self._as(BlockDiagonalCausalMask)

    def make_causal_from_bottomright(self) -> Blocks:
        return self._as(BlockDiagonalCausalFromBottomRightMask)

    def make_local_attention(self, window_size: int) -> Blocks:
        return self._as(BlockDiagonalCausalLocalAttentionMask, window_size)

    def make_local_attention_from_bottomright(self, window_size: int) -> Blocks:
        return self._as(BlockDiagonalCausalLocalAttentionFromBottomRightMask, window_size)

    def _as(self, kind: type[Blocks], window_size: int | None = None) -> Blocks:
        return kind(self.q_seqinfo, self.k_seqinfo, self._batch_sizes, window_size)


class BlockDiagonalCausalMask(BlockDiagonalMask):
    pattern = _CAUSAL_FROM_TOP_LEFT


class BlockDiagonalCausalFromBottomRightMask(BlockDiagonalMask):
    pattern = _CAUSAL


class BlockDiagonalCausalLocalAttentionMask(BlockDiagonalCausalMask):
    pass


class BlockDiagonalCausalLocalAttentionFromBottomRightMask(BlockDiagonalCausalFromBottomRightMask):
    pass


class BlockDiagonalPaddedKeysMask(Blocks):
    @classmethod
    def from_seqlens(
        cls,
        q_seqlen: Sequence[int],
        kv_padding: int,
        kv_seqlen: Sequence[int],
        causal_diagonal: Any = None,
        *,
        device: Any = None,
    ) -> "BlockDiagonalPaddedKeysMask":
        """xFormers does not use `causal_diagonal` either."""
        if max(kv_seqlen) > kv_padding:
            raise ValueError(f"A sequence of {max(kv_seqlen)} keys does not fit in kv_padding={kv_padding}.")
        return cls(Lengths(q_seqlen), Lengths(kv_seqlen, kv_padding))


class BlockDiagonalCausalWithOffsetPaddedKeysMask(BlockDiagonalPaddedKeysMask):
    pattern = _CAUSAL


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([each.flatten(0, 1) for each in tensors])[None]


def _within(pattern: Pattern, window_size: int) -> Pattern:
    """xFormers counts the query's own position in the window."""
    if window_size <= 0:
        raise ValueError(f"window_size must be above 0, not {window_size}.")
    return replace(pattern, before=window_size - 1)
