"""Finds the largest block sizes that compile, and that still give the kernel's values."""

import math
import os
import posix
import re
import signal
from collections.abc import Callable
from dataclasses import replace

import torch

from npu_notebook.diagnostics.kernels.packing import constants_of
from npu_notebook.patching.kernels.launching import Launch

_LEAST, _SECONDS = 16, 120
_LOOKS_LIKE_A_BLOCK = re.compile(r"BLOCK|TILE|^B[A-Z]$", re.IGNORECASE)


class Values:
    """Make it before the launch. Each trial is a fork, so it changes nothing, and may crash."""

    def __init__(self, launch: Launch) -> None:
        with torch._C._DisableTorchDispatch():
            self._tensors = launch.on_the_host().tensors
            self._before = [each.untyped_storage().clone() for each in self._tensors]

    def are_kept_by(self, launch: Launch) -> bool:
        launch = launch.on_the_host()
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            torch.set_num_threads(1)
            with torch._C._DisableTorchDispatch():
                expected = [each.clone() for each in self._tensors]
                for tensor, before in zip(self._tensors, self._before, strict=True):
                    tensor.untyped_storage().copy_(before)
                launch.run()
                posix._exit(not all(map(_is_close, self._tensors, expected)))
        finally:
            posix._exit(1)


def _is_close(found: torch.Tensor, expected: torch.Tensor) -> bool:
    if not found.is_floating_point() or not found.numel():
        return torch.equal(found, expected)
    digits, expected = max(4 * torch.finfo(found.dtype).eps, 1e-4), expected.double()
    typical = float(expected.nan_to_num(0, 0, 0).abs().nanmedian())
    return torch.allclose(found.double(), expected, digits, digits * typical, equal_nan=True)


def advice(launch: Launch, compiles: Callable[[Launch], bool], values: Values | None) -> str:
    """With no `values`, a constant's name must say that it is a block's size."""
    sizes = {name: size for name, size in constants_of(launch).items() if _can_be_halved(size)}
    axes: dict[str, int | None] = {}
    """For each size that may change, the axis of the grid that must then grow."""
    for name, size in sizes.items():
        for axis in (None, 0, 1, 2) if values or _LOOKS_LIKE_A_BLOCK.search(name) else ():
            if values is None or values.are_kept_by(_with(launch, {name: size // 2}, {name: axis})):
                axes[name] = axis
                break
    chosen = {name: sizes[name] for name in axes}
    while name := max(filter(lambda each: chosen[each] > _LEAST, chosen), key=chosen.__getitem__, default=""):
        chosen[name] //= 2
        if compiles(smaller := _with(launch, chosen, axes)):
            if values is None or values.are_kept_by(smaller):
                return _found({name: size for name, size in chosen.items() if size != sizes[name]}, axes, values)
            break
    fixed = [name for name in sizes if name not in axes and values]
    why = f" A smaller {' or '.join(fixed)} gives other values." * bool(fixed)
    if not sizes:
        return "No argument of it is a block's size, so no other was tried. Make the blocks smaller."
    return f"No smaller block both compiles and gives the same values.{why} Loop over parts of the block."


def _found(sizes: dict[str, int], axes: dict[str, int | None], values: Values | None) -> str:
    text = f"Use `{', '.join(f'{name}={size}' for name, size in sizes.items())}`"
    if values is None:
        return f"{text}, which compiles. The kernel did not run, so its values were not compared."
    grid = ", and compute the grid from that" if any(axes[name] is not None for name in sizes) else ""
    return f"{text}{grid}. It compiles, and gave the same values."


def _can_be_halved(size: object) -> bool:
    return type(size) is int and size > _LEAST and size.bit_count() == 1


def _with(launch: Launch, sizes: dict[str, int], axes: dict[str, int | None]) -> Launch:
    named = launch.named | sizes
    grid = (*(launch.grid(named | launch.options) if callable(launch.grid) else launch.grid), 1, 1)[:3]
    factors = [
        math.prod(launch.named[each] // sizes[each] for each in sizes if axes[each] == axis) for axis in range(3)
    ]
    return replace(launch, named=named, grid=tuple(size * factor for size, factor in zip(grid, factors, strict=True)))
