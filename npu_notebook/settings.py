"""What the user asked for at `on`, checked before anything is touched."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from npu_notebook.catalog.chips import DEFAULT_CHIP, chip_named
from npu_notebook.catalog.options import BACKENDS, MAX_DEVICES, MAX_RANKS
from npu_notebook.errors import InputError

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_MEMORY_RANGE = range(1 << 20, (1 << 50) + 1)


@dataclass(frozen=True)
class Settings:
    backend: str = "auto"
    chip: str = DEFAULT_CHIP
    devices: int = 1
    memory: int | None = None
    """Bytes on each emulated device; None means the chip's own."""
    torch_npu: str | None = None
    """The torch_npu version whose operator support is predicted; None means the one that matches torch."""
    native: tuple[str, ...] = ()
    """More packages to which CUDA is reported as unavailable."""
    strict: bool = False
    """Whether nothing is worked around, and the emulator raises where the chip would refuse an operator."""
    fallback: bool | None = None
    """Whether such an operator runs on the host, if nothing else helps. By default it does under the transfer."""
    float32: bool = False
    """Whether float64 and complex128 are computed in single precision."""
    shapes_only: bool = False
    """Whether large tensors have a shape and an address, but no values."""

    def mode(self, translating: bool) -> "Mode":
        helps = translating and not self.strict
        return Mode(helps, helps if self.fallback is None else self.fallback, helps and self.float32)


class Mode(NamedTuple):
    """What becomes of a call that the chip refuses, or copies to the host."""

    workarounds: bool = False
    fallback: bool = False
    float32: bool = False


def check_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise InputError(f"There is no backend {backend!r}. Choose one of: {', '.join(BACKENDS)}.")
    return backend


def check_chip(chip: str) -> str:
    return chip_named(chip).name


def check_ranks(ranks: int) -> int:
    if not (isinstance(ranks, int) and 1 <= ranks <= MAX_RANKS):
        raise InputError(f"{ranks!r} is not a valid number of ranks. Give a whole number from 1 to {MAX_RANKS:,}.")
    return ranks


def check_devices(devices: int | str) -> int:
    if not re.fullmatch(r"[0-9]{1,3}", str(devices)) or not 1 <= int(devices) <= MAX_DEVICES:
        raise InputError(f"{devices!r} is not a valid device count. Give a whole number from 1 to {MAX_DEVICES}.")
    return int(devices)


def check_memory(memory: int | str) -> int:
    """Bytes from a number or from text such as `512MiB`. GB and GiB both mean 2**30, as they do in npu-smi."""
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *([KMGT]?)(?:I?B)?", str(memory).strip().upper())
    size = int(float(found[1]) * _UNITS[found[2]]) if found else 0
    if size not in _MEMORY_RANGE:
        raise InputError(
            f"{memory!r} is not a valid memory size. Give 1MiB to 1024TiB, with a unit (512MiB, 16GiB) or in bytes."
        )
    return size


def check_switch(value: bool) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{value!r} is not valid for an option that is on or off. Give True or False.")
    return value


def check_native(native: str | Iterable[str]) -> tuple[str, ...]:
    """Package names from a list, from text with commas, or from a list of such texts."""
    text = native if isinstance(native, str) else ",".join(map(str, native))
    packages = tuple(name.strip().replace("-", "_") for name in text.split(",")) if native else ()
    for package in packages:
        if not package.isidentifier():
            raise InputError(f"{package!r} is not a top-level package. Give the name that is imported, such as timm.")
    return packages
