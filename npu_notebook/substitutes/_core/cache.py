"""Attention over a cache of keys and values, to which new ones are added in place."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from . import choice
from .attention import attend
from .pattern import Pattern
from .rotation import rotate


def attend_to_cache(
    q: Tensor,
    caches: tuple[Tensor, Tensor],
    new: tuple[Tensor | None, Tensor | None],
    pattern: Pattern,
    *,
    lengths: int | Tensor | None,
    rows: Tensor | None,
    left_padding: Tensor | None,
    pages: Tensor | None,
    rotary: tuple[Tensor | None, Tensor | None, bool],
    with_lse: bool,
) -> Any:
    (k, v), (cos, sin, interleaved), (batch, queries) = new, rotary, q.shape[:2]
    if (k is None) != (v is None) or (cos is None) != (sin is None):
        raise RuntimeError("k and v must be given together, and so must rotary_cos and rotary_sin.")
    if k is None and cos is not None:
        raise RuntimeError("rotary_cos and rotary_sin need new keys and values.")
    if k is not None and lengths is None:
        raise RuntimeError("New keys and values need cache_seqlens, which says where they go.")
    capacity = caches[0].shape[1] * (1 if pages is None else pages.shape[1])
    used = _each(capacity if lengths is None else lengths, batch, q.device)
    ends = used + (0 if k is None else k.shape[1])
    # A captured graph is replayed with other lengths, so it must look at all that the cache can hold.
    longest = capacity if choice.is_capturing(q) else int(ends.max())
    if longest > capacity:
        raise RuntimeError(f"The cache holds {capacity} positions for each sequence, but {longest} are needed.")
    owners = None if rows is None else rows.long()
    if pages is not None:
        pages = (pages if owners is None else pages.index_select(0, owners)).long()

    if k is not None and v is not None:
        positions = used + torch.arange(k.shape[1], device=q.device)
        if cos is not None and sin is not None:
            k = rotate(k, cos, sin, positions, interleaved)
            if pattern.before is None and pattern.after is None:  # flash-attn then puts every query at one position
                q = rotate(q, cos, sin, used.expand(batch, queries), interleaved)
            else:
                q = rotate(q, cos, sin, used + torch.arange(queries, device=q.device), interleaved)
        places = _places(positions, caches[0].shape[1], owners, pages)
        with torch.no_grad():
            caches[0][places], caches[1][places] = k, v

    starts = _each(0 if left_padding is None else left_padding, batch, q.device)
    columns = torch.arange(max(longest, 1), device=q.device)
    unused = ((columns < starts) | (columns >= ends))[..., None, None]  # which may hold anything, also NaN
    keys, values = (_read(cache, batch, len(columns), owners, pages).masked_fill(unused, 0) for cache in caches)
    output, lse = attend(q, keys, values, replace(pattern, spans=(starts, ends)), with_lse)
    return (output, lse) if with_lse else output


def packed_from_pages(cache: Tensor, pages: Tensor, lengths: list[int]) -> Tensor:
    """The sequences, end to end."""
    padded = _read(cache, len(lengths), max(lengths), None, pages.long())
    return torch.cat([each[:length] for each, length in zip(padded, lengths, strict=True)])


def _places(positions: Tensor, size: int, owners: Tensor | None, pages: Tensor | None) -> tuple[Tensor, Tensor]:
    """Indices into the cache's first two dimensions."""
    if pages is not None:
        page = positions.div(size, rounding_mode="floor")
        return pages.gather(1, page), positions - page * size
    owners = torch.arange(len(positions), device=positions.device) if owners is None else owners
    return owners[:, None].expand(positions.shape), positions


def _read(cache: Tensor, batch: int, length: int, owners: Tensor | None, pages: Tensor | None) -> Tensor:
    """The first positions of each sequence. A table of pages may be filled up with any number."""
    if pages is not None:
        needed = pages[:, : -(-length // cache.shape[1])].clamp(0, len(cache) - 1)
        return cache.index_select(0, needed.flatten()).unflatten(0, needed.shape).flatten(1, 2)[:, :length]
    return cache[:batch, :length] if owners is None else cache[:, :length].index_select(0, owners)


def _each(value: int | Tensor, batch: int, device: torch.device) -> Tensor:
    """A column."""
    if isinstance(value, Tensor):
        return value.to(device).long().expand(batch)[:, None]
    return torch.full((batch, 1), value, dtype=torch.long, device=device)
