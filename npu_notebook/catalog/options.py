"""The options of `%npu_transfer on`, which `%npu_emulate`, the functions and the command share."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from npu_notebook.catalog.chips import CHIPS, DEFAULT_CHIP
from npu_notebook.catalog.operators import versions

BACKENDS = ("auto", "ascend", "emulator", "cpu")
MAX_DEVICES = 16
MAX_RANKS = 4096


@dataclass(frozen=True)
class Option:
    name: str
    """As a keyword of `enable`, and a field of `Settings`."""
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] | None = None
    action: str | type[argparse.Action] = "store"
    """As in argparse."""
    suggestions: Callable[[], Iterable[str]] | None = None
    """What Tab offers, where other values are accepted too."""
    needs_transfer: bool = False
    """Whether `%npu_emulate` lacks it."""
    describes_machine: bool = False
    """Whether it changes what `devices` shows."""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def details(self) -> dict[str, Any]:
        """The keywords for argparse. An option that is left out is None, so that it keeps its value."""
        optional = {"metavar": self.metavar, "choices": self.choices}
        given = {name: value for name, value in optional.items() if value is not None}
        return {"action": self.action, "default": None, "help": self.help, **given}


OPTIONS = (
    Option(
        "backend",
        "where tensors go: to a real chip, to the emulator, or to the CPU (default: auto, which takes the first of "
        "these that is available)",
        choices=BACKENDS,
        needs_transfer=True,
        describes_machine=True,
    ),
    Option("chip", f"the chip to emulate (default: {DEFAULT_CHIP})", suggestions=CHIPS.keys, describes_machine=True),
    Option("devices", f"how many devices to emulate, 1 to {MAX_DEVICES} (default: 1)", "N", describes_machine=True),
    Option(
        "memory",
        "the memory of each emulated device, such as 16GiB (default: the chip's)",
        "SIZE",
        describes_machine=True,
    ),
    Option(
        "torch_npu",
        "predict which operators are supported in this version of torch_npu",
        "VERSION",
        suggestions=versions,
    ),
    Option(
        "native",
        "report CUDA as unavailable to this package, so that it uses its own NPU code; can be repeated",
        "PKG",
        action="append",
        needs_transfer=True,
    ),
    Option(
        "strict",
        "work around nothing; the emulator then raises an error for an operator that the chip would refuse",
        action=argparse.BooleanOptionalAction,
    ),
    Option(
        "fallback",
        "run a refused operator on the CPU if it has no workaround (default: on under the transfer, except with "
        "--strict)",
        action=argparse.BooleanOptionalAction,
    ),
    Option(
        "float32",
        "compute float64 and complex128 in single precision, for speed",
        action=argparse.BooleanOptionalAction,
        needs_transfer=True,
    ),
    Option(
        "shapes_only",
        "on the emulator, give large tensors a shape but no values, so that a model of any size can run",
        action=argparse.BooleanOptionalAction,
    ),
)

PROTECTION: dict[str, dict[str, Any]] = {
    "--writable": {
        "metavar": "DIR",
        "action": "append",
        "help": "in a trial run, let the program really write to this folder; can be repeated",
    },
    "--in-place": {"action": "store_true", "help": "in a trial run, let the program change your real files"},
}
"""The options of a trial run: `check`, and `run --shapes-only`."""
