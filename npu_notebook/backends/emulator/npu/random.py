"""`torch.npu`'s seeds and generator states. Seeding does not initialise the device."""

import functools
from collections.abc import Iterable
from typing import Any

import torch

from npu_notebook.backends.emulator.npu.utils import _get_device_index, checked_index, device_count
from npu_notebook.backends.emulator.runtime import runtime
from npu_notebook.catalog.options import MAX_DEVICES

__all__ = [
    "_next_seed",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


@functools.cache
def generator(index: int) -> torch.Generator:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():  # a tracer may be running
        return torch.ops.npu_emulator.default_generator(index)


def manual_seed(seed: int) -> None:
    generator(_get_device_index()).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for index in range(MAX_DEVICES):
        generator(index).manual_seed(int(seed))


def seed() -> None:
    generator(_get_device_index()).seed()


def seed_all() -> None:
    manual_seed_all(generator(0).seed())


def initial_seed() -> int:
    return generator(_get_device_index()).initial_seed()


def get_rng_state(device: Any = "npu") -> torch.Tensor:
    return generator(checked_index(device)).get_state()


def set_rng_state(new_state: torch.Tensor, device: Any = "npu") -> None:
    generator(checked_index(device)).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def _next_seed(device: Any) -> int:
    """That of the numbers which the next operator would draw, for one that runs on the host in its place."""
    return int(runtime.native.npu_next_seed(checked_index(device)))
