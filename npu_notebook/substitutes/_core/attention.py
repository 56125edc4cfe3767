"""Attention on `npu_fusion_attention`, or on plain torch. Tensors are (batch, sequence, heads, depth)."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import choice
from .pattern import Pattern

# The limits on the operator's page in Ascend/op-plugin.
_MAX_DEPTH, _MAX_HEADS, _MAX_LENGTH, _MAX_SEQUENCES = 768, 256, 2**20, 1024
_TEMPLATE_SIZE = 2048
_TOP_LEFT, _BOTTOM_RIGHT, _BAND = 2, 3, 4
_templates: dict[torch.device, Tensor] = {}


def attend(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, with_lse: bool = False) -> tuple[Tensor, Any]:
    """The output and, if asked, the log-sum-exp of the scores, as (batch, heads, queries)."""
    _check(q, k, v, dimensions=4)
    if reason := _obstacle(q, k, v, pattern, [] if pattern.spans else [(q.shape[1], k.shape[1])], with_lse):
        choice.plain_path(reason)
        return _plain(q, k, v, pattern)
    if pattern.spans is None:
        return _fused(q, k, v, pattern, "BSND"), None
    hidden = pattern.hidden(q.shape[1], k.shape[1], q.device)
    blind = hidden.all(-1, keepdim=True)
    output = _fused(q, k, v, replace(pattern, before=None, after=None), "BSND", atten_mask=hidden & ~blind)
    return output.masked_fill(blind.transpose(1, 2), 0), None


def attend_packed(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_lengths: Sequence[int],
    k_lengths: Sequence[int],
    pattern: Pattern,
    with_lse: bool = False,
) -> tuple[Tensor, Any]:
    """For sequences laid end to end, as (tokens, heads, depth). The log-sum-exp is (heads, tokens)."""
    _check(q, k, v, dimensions=3)
    lengths = list(zip(q_lengths, k_lengths, strict=True))
    if sum(q_lengths) > len(q) or sum(k_lengths) > len(k):
        raise ValueError("The sequence lengths add up to more tokens than the tensors have.")
    padding = len(q) - sum(q_lengths)
    q, k, v = q[: sum(q_lengths)], k[: sum(k_lengths)], v[: sum(k_lengths)]
    if reason := _obstacle(q, k, v, pattern, lengths, with_lse):
        choice.plain_path(reason)
        pieces = zip(q.split(list(q_lengths)), k.split(list(k_lengths)), v.split(list(k_lengths)), strict=True)
        results = [_plain(a[None], b[None], c[None], _for_sequence(pattern, i)) for i, (a, b, c) in enumerate(pieces)]
        output = torch.cat([each[0] for each, _ in results])
        lse = functional.pad(torch.cat([each[0] for _, each in results], -1), (0, padding))
    else:
        output, lse = _fused_packed(q, k, v, lengths, pattern), None
    return functional.pad(output, (0, 0, 0, 0, 0, padding)) if padding else output, lse


def lengths_of(offsets: Tensor) -> list[int]:
    """From flash-attn's `cu_seqlens`. The fused operator takes lengths on the host, so this waits for the device."""
    starts = offsets.tolist()
    if starts[:1] != [0] or starts != sorted(starts):
        raise ValueError("cu_seqlens must start at 0, and must not decrease.")
    return [end - start for start, end in itertools.pairwise(starts)]


def _check(q: Tensor, k: Tensor, v: Tensor, dimensions: int) -> None:
    agree = q.shape[:-3] == k.shape[:-3] and q.shape[-1] == k.shape[-1] and k.shape[:-1] == v.shape[:-1]
    if not q.dim() == k.dim() == v.dim() == dimensions or not agree:
        shapes = ", ".join(str(tuple(each.shape)) for each in (q, k, v))
        raise RuntimeError(f"Query, key and value need {dimensions} dimensions that agree, but they are {shapes}.")
    if not q.dtype == k.dtype == v.dtype:
        raise RuntimeError(f"Query, key and value must have one dtype, not {q.dtype}, {k.dtype} and {v.dtype}.")
    if q.shape[-2] % k.shape[-2]:
        raise RuntimeError(f"The key's {k.shape[-2]} heads must divide the query's {q.shape[-2]}.")


def _obstacle(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, lengths: list[tuple[int, int]], with_lse: bool) -> str:
    trains = torch.is_grad_enabled() and any(each.requires_grad for each in (q, k, v))
    is_band = pattern.before is not None or pattern.after not in (None, 0)
    ahead = None if pattern.top_left else pattern.after
    obstacles = {
        "softcap": pattern.softcap > 0,
        "ALiBi slopes": pattern.slopes is not None,
        "an additive bias": pattern.bias is not None,
        "attention in chunks": pattern.chunk > 0,
        "returning the log-sum-exp": with_lse,
        "deterministic=True": pattern.deterministic and trains,
        "a scale of 0 or less": pattern.scale_for(q) <= 0,
        "a dropout of 1": pattern.dropout >= 1,
        f"a head size above {_MAX_DEPTH}": q.shape[-1] > _MAX_DEPTH,
        f"more than {_MAX_HEADS} heads": q.shape[-2] > _MAX_HEADS,
        f"more than {_MAX_LENGTH} tokens": max(q.shape[-3], k.shape[-3]) > _MAX_LENGTH,
        "values with another head size than the keys": k.shape[-1] != v.shape[-1],
        "a window from the top left": pattern.top_left and is_band and any(a != b for a, b in lengths),
        "a query that sees no key": any(a and (not b or (ahead is not None and a > b + ahead)) for a, b in lengths),
    }
    return choice.obstacle(q) or next((name for name, applies in obstacles.items() if applies), "")


def _fused(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, layout: str, **options: Any) -> Tensor:
    if pattern.before is None and pattern.after == 0:
        options.update(atten_mask=_template(q.device), sparse_mode=_TOP_LEFT if pattern.top_left else _BOTTOM_RIGHT)
    elif pattern.before is not None or pattern.after is not None:
        everything = max(q.shape[-3], k.shape[-3])
        before, after = (everything if side is None else side for side in (pattern.before, pattern.after))
        options.update(atten_mask=_template(q.device), sparse_mode=_BAND, pre_tockens=before, next_tockens=after)
    return choice.operators().npu_fusion_attention(
        q, k, v, q.shape[-2], layout, scale=pattern.scale_for(q), keep_prob=1 - pattern.dropout, **options
    )[0]


def _fused_packed(q: Tensor, k: Tensor, v: Tensor, lengths: list[tuple[int, int]], pattern: Pattern) -> Tensor:
    outputs, q_start, k_start = [], 0, 0
    for first in range(0, len(lengths), _MAX_SEQUENCES):
        batch = lengths[first : first + _MAX_SEQUENCES]
        q_ends, k_ends = (list(itertools.accumulate(side)) for side in zip(*batch, strict=True))
        queries, keys = slice(q_start, q_start + q_ends[-1]), slice(k_start, k_start + k_ends[-1])
        if q_ends[-1]:
            outputs.append(
                _fused(q[queries], k[keys], v[keys], pattern, "TND", actual_seq_qlen=q_ends, actual_seq_kvlen=k_ends)
            )
        q_start, k_start = queries.stop, keys.stop
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


def _template(device: torch.device) -> Tensor:
    """The fixed mask from which the operator derives causal and banded ones of any size."""
    if device not in _templates:
        with torch.inference_mode(False):  # a later call may save it for backward
            _templates[device] = torch.ones(_TEMPLATE_SIZE, _TEMPLATE_SIZE, dtype=torch.bool, device=device).triu(1)
    return _templates[device]


def _for_sequence(pattern: Pattern, index: int) -> Pattern:
    if pattern.slopes is None or pattern.slopes.dim() == 1:
        return pattern
    return replace(pattern, slopes=pattern.slopes[index])


def _plain(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern) -> tuple[Tensor, Tensor]:
    """As in flash-attn, a query that sees no key gives zeros, and an infinite log-sum-exp."""
    dtype, groups = torch.promote_types(q.dtype, torch.float32), q.shape[2] // k.shape[2]
    keys, values = (each.to(dtype).repeat_interleave(groups, 2).transpose(1, 2) for each in (k, v))
    with torch.autocast(q.device.type, enabled=False):
        scores = q.to(dtype).transpose(1, 2) @ keys.transpose(2, 3) * pattern.scale_for(q)
        if pattern.softcap > 0:
            scores = torch.tanh(scores / pattern.softcap) * pattern.softcap
        if pattern.slopes is not None:
            rows, columns = pattern.positions(q.shape[1], k.shape[1], q.device)
            scores = scores - pattern.slopes[..., None, None] * (rows - columns).abs()
        if pattern.bias is not None:
            scores = scores + pattern.bias
        scores = scores.masked_fill(pattern.hidden(q.shape[1], k.shape[1], q.device), -torch.inf)
        blind = (scores == -torch.inf).all(-1, keepdim=True)
        scores = scores.masked_fill(blind, 0)
        weights = functional.dropout(scores.softmax(-1).masked_fill(blind, 0), pattern.dropout)
        output = (weights @ values).transpose(1, 2).to(q.dtype).contiguous()
        return output, scores.logsumexp(-1).masked_fill(blind[..., 0], torch.inf)
