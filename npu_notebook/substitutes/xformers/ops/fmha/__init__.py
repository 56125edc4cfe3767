"""xFormers' memory-efficient attention."""

from dataclasses import replace

import torch
from torch import Tensor

from ...._core.attention import attend, attend_packed
from ...._core.choice import Unsupported
from ...._core.pattern import Pattern
from . import attn_bias, cutlass, flash
from .attn_bias import AttentionBias, BlockDiagonalMask, Blocks, LowerTriangularMask

__all__ = [
    "AttentionBias",
    "AttentionOp",
    "BlockDiagonalMask",
    "LowerTriangularMask",
    "MemoryEfficientAttentionCutlassFwdFlashBwOp",
    "MemoryEfficientAttentionCutlassOp",
    "MemoryEfficientAttentionFlashAttentionOp",
    "attn_bias",
    "cutlass",
    "flash",
    "memory_efficient_attention",
    "memory_efficient_attention_forward",
]

AttentionOp = tuple[type | None, type | None]
MemoryEfficientAttentionCutlassFwdFlashBwOp = (cutlass.FwOp, flash.BwOp)
MemoryEfficientAttentionCutlassOp = (cutlass.FwOp, cutlass.BwOp)
MemoryEfficientAttentionFlashAttentionOp = (flash.FwOp, flash.BwOp)
_KERNELS = (None, cutlass.FwOp, cutlass.BwOp, flash.FwOp, flash.BwOp)


def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | AttentionBias | None = None,
    p: float = 0.0,
    scale: float | None = None,
    *,
    op: object = None,
    output_dtype: torch.dtype | None = None,
) -> Tensor:
    """Tensors are (batch, sequence, depth), with heads, or groups and heads, before the depth."""
    if any(each not in _KERNELS for each in (op if isinstance(op, (tuple, list)) else [op])):
        raise Unsupported("The substitute for the NPU cannot run an `op` of your own. Leave it out.")
    if isinstance(attn_bias, AttentionBias):
        pattern = attn_bias.pattern
    elif attn_bias is None or isinstance(attn_bias, Tensor):
        pattern = Pattern(bias=attn_bias)
    else:
        raise Unsupported(f"The substitute for the NPU does not know the bias {type(attn_bias).__name__}.")
    if query.dim() not in (3, 4, 5):
        raise ValueError(f"The query must have 3, 4 or 5 dimensions, but its shape is {tuple(query.shape)}.")

    bias = pattern.bias
    if bias is not None and not bias.is_floating_point():
        raise ValueError(
            f"attn_bias is added to the scores, so it cannot be {bias.dtype}. "
            "Give it the query's dtype, with 0 for a key that is seen and -inf for one that is hidden."
        )
    if query.dim() == 3:
        q, k, v = (each.unsqueeze(2) for each in (query, key, value))
        bias = bias.unsqueeze(1) if bias is not None and bias.dim() == 3 else bias
    else:
        q, k, v = (each.flatten(2, -2) for each in (query, key, value))
        bias = bias.flatten(1, 2) if bias is not None and bias.dim() == 5 else bias
    pattern = replace(pattern, scale=scale, dropout=p, bias=bias)

    if isinstance(attn_bias, Blocks):
        if len(q) != 1:
            raise ValueError(f"A block-diagonal bias needs a batch size of 1, not {len(q)}.")
        queries, keys = attn_bias.q_seqinfo, attn_bias.k_seqinfo
        output, _ = attend_packed(
            queries.used(q[0]), keys.used(k[0]), keys.used(v[0]), queries.lengths(), keys.lengths(), pattern
        )
    else:
        output, _ = attend(q, k, v, pattern)
    return output.reshape(*query.shape[:-1], value.shape[-1]).to(output_dtype or query.dtype)


memory_efficient_attention_forward = torch.no_grad()(memory_efficient_attention)
