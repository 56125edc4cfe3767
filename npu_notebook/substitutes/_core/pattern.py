"""Which keys a query sees, and what is done to their scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Pattern:
    scale: float | None = None
    dropout: float = 0.0
    before: int | None = None
    """How many keys before its own position a query sees. None is all of them."""
    after: int | None = None
    """How many keys after it. 0 is causal attention."""
    top_left: bool = False
    """Whether the first query lines up with the first key. Otherwise the last lines up with the last."""
    chunk: int = 0
    """If not 0, a query sees only the keys in its own block of this many positions."""
    softcap: float = 0.0
    slopes: Tensor | None = None
    """ALiBi: one for each head, or one for each sequence and head."""
    bias: Tensor | None = None
    """Added to the scaled scores."""
    deterministic: bool = False
    spans: tuple[Tensor, Tensor] | None = None
    """Where each sequence's keys start and end, as two columns."""

    def scale_for(self, query: Tensor) -> float:
        return query.shape[-1] ** -0.5 if self.scale is None else float(self.scale)

    def positions(self, queries: int, keys: int, device: torch.device | str) -> tuple[Tensor, Tensor]:
        """A column of the queries' positions, and a row of the keys'."""
        if self.spans is not None:
            starts, ends = (each[:, None, None] for each in self.spans)
            rows = torch.arange(-queries, 0, device=device)[:, None] + (ends - starts)
            return rows, torch.arange(keys, device=device) - starts
        first = 0 if self.top_left else keys - queries
        return torch.arange(first, first + queries, device=device)[:, None], torch.arange(keys, device=device)[None]

    def hidden(self, queries: int, keys: int, device: torch.device | str) -> Tensor:
        rows, columns = self.positions(queries, keys, device)
        hidden = torch.zeros(queries, keys, dtype=torch.bool, device=device)
        if self.spans is not None:
            hidden = hidden | (columns < 0) | (columns > rows[..., -1:, :])
        if self.before is not None:
            hidden = hidden | (columns < rows - self.before)
        if self.after is not None:
            hidden = hidden | (columns > rows + self.after)
        if self.chunk:
            hidden = hidden | (columns // self.chunk != rows // self.chunk)
        return hidden


def flash_pattern(scale: float | None, causal: bool, window: Sequence[int], **more: object) -> Pattern:
    """From flash-attn's arguments, in which a negative side of the window has no limit."""
    before, after = (None if side < 0 else int(side) for side in window)
    return Pattern(scale, before=before, after=0 if causal else after, **more)  # type: ignore[arg-type]
