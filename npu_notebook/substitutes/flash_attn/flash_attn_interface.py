"""FlashAttention 2's attention functions. The packed forms take the options of the plain ones, in the same order."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._core import choice
from .._core.attention import attend, attend_packed, lengths_of
from .._core.cache import attend_to_cache, packed_from_pages
from .._core.pattern import flash_pattern

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_unpadded_func",
    "flash_attn_unpadded_kvpacked_func",
    "flash_attn_unpadded_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    pattern = flash_pattern(
        softmax_scale,
        causal,
        window_size,
        dropout=dropout_p,
        softcap=softcap,
        slopes=alibi_slopes,
        deterministic=deterministic,
    )
    return _result(*attend(q, k, v, pattern, return_attn_probs), dropout_p, return_attn_probs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *options: Any, **named: Any) -> Any:
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, *options, **named)


def flash_attn_qkvpacked_func(qkv: Tensor, *options: Any, **named: Any) -> Any:
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, *options, **named)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """`max_seqlen_q` and `max_seqlen_k` size CUDA's grid, and are no part of the result."""
    pattern = flash_pattern(
        softmax_scale,
        causal,
        window_size,
        dropout=dropout_p,
        softcap=softcap,
        slopes=alibi_slopes,
        deterministic=deterministic,
    )
    q_lengths = lengths_of(cu_seqlens_q)
    k_lengths = q_lengths if cu_seqlens_k is cu_seqlens_q else lengths_of(cu_seqlens_k)
    if block_table is not None:
        k, v = (packed_from_pages(each, block_table, k_lengths) for each in (k, v))
    output, lse = attend_packed(q, k, v, q_lengths, k_lengths, pattern, return_attn_probs)
    return _result(output, lse, dropout_p, return_attn_probs)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *options: Any, **named: Any) -> Any:
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *options, **named)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *options: Any, **named: Any
) -> Any:
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *options, **named)


def flash_attn_unpadded_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    return_attn_probs: bool = False,
    deterministic: bool = False,
) -> Any:
    """FlashAttention 1's name. Before version 2.1, causal attention was aligned to the top left."""
    pattern = flash_pattern(
        softmax_scale, causal, (-1, -1), dropout=dropout_p, deterministic=deterministic, top_left=True
    )
    output, lse = attend_packed(q, k, v, lengths_of(cu_seqlens_q), lengths_of(cu_seqlens_k), pattern, return_attn_probs)
    return _result(output, lse, dropout_p, return_attn_probs)


def flash_attn_unpadded_kvpacked_func(q: Tensor, kv: Tensor, *options: Any, **named: Any) -> Any:
    k, v = kv.unbind(1)
    return flash_attn_unpadded_func(q, k, v, *options, **named)


def flash_attn_unpadded_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *options: Any, **named: Any
) -> Any:
    q, k, v = qkv.unbind(1)
    return flash_attn_unpadded_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *options, **named)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """`num_splits` divides CUDA's work, and is no part of the result."""
    return attend_to_cache(
        q,
        (k_cache, v_cache),
        (k, v),
        flash_pattern(softmax_scale, causal, window_size, softcap=softcap, slopes=alibi_slopes),
        lengths=cache_seqlens,
        rows=cache_batch_idx,
        left_padding=cache_leftpad,
        pages=block_table,
        rotary=(rotary_cos, rotary_sin, rotary_interleaved),
        with_lse=return_softmax_lse,
    )


def _result(output: Tensor, lse: Tensor, dropout: float, with_probabilities: bool) -> Any:
    """flash-attn's third result is empty without dropout. With it, it has the layout of CUDA's tiles."""
    if not with_probabilities:
        return output
    if dropout > 0:
        raise choice.Unsupported("The substitute for the NPU has no `return_attn_probs` together with dropout.")
    return output, lse, output.new_empty(0)
