"""Where each sequence of a block-diagonal bias lies."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor


class Lengths:
    """Decoding loops change the tensors `seqstart` and `seqlen` in place. So once one was asked for, it decides."""

    def __init__(self, lengths: Iterable[int], padding: int | None = None) -> None:
        """`padding` is the room that each sequence has, where they do not lie end to end."""
        self.seqlen_py, self.padding = [int(length) for length in lengths], padding
        self.seqstart_py = [0, *itertools.accumulate(padding or length for length in self.seqlen_py)]
        self.min_seqlen, self.max_seqlen = min(self.seqlen_py, default=-1), max(self.seqlen_py, default=-1)

    @cached_property
    def seqstart(self) -> Tensor:
        return torch.tensor(self.seqstart_py, dtype=torch.int32, device="cpu")

    @cached_property
    def seqlen(self) -> Tensor:
        return torch.tensor(self.seqlen_py, dtype=torch.int32, device="cpu")

    def intervals(self) -> Iterator[tuple[int, int]]:
        starts = self._starts()
        if self.padding is None:
            return itertools.pairwise(starts)
        lengths = self.seqlen.tolist() if "seqlen" in vars(self) else self.seqlen_py
        return ((start, start + length) for start, length in zip(starts[:-1], lengths, strict=True))

    def lengths(self) -> list[int]:
        return [end - start for start, end in self.intervals()]

    def used(self, tokens: Tensor) -> Tensor:
        if len(tokens) != self._starts()[-1]:
            raise ValueError(f"The bias describes {self._starts()[-1]} tokens, but the tensor has {len(tokens)}.")
        return tokens if self.padding is None else torch.cat([tokens[start:end] for start, end in self.intervals()])

    def split(self, x: Tensor, batch_sizes: Sequence[int] | None = None) -> list[Tensor]:
        sizes = batch_sizes or [1] * len(self.seqlen_py)
        edges = itertools.pairwise(self.seqstart_py[index] for index in (0, *itertools.accumulate(sizes)))
        return [x[:, a:b].reshape(size, -1, *x.shape[2:]) for size, (a, b) in zip(sizes, edges, strict=True)]

    def _starts(self) -> list[int]:
        return self.seqstart.tolist() if "seqstart" in vars(self) else self.seqstart_py
