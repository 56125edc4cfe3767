"""What the profiler and the comparison share: a mode that sees each operator, and the user's line behind it."""

import contextlib
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from npu_notebook.backends.untraced import hide_from_dynamo
from npu_notebook.calllog.sites import locate, user_frame
from npu_notebook.catalog.versions import OLDEST_TORCH_FOR_EMULATOR, numbers
from npu_notebook.errors import BackendError, InputError
from npu_notebook.places import Site
from npu_notebook.state import state


def on_chip() -> bool:
    """Whether `npu` is a real one. Raises BackendError where there is no such device at all."""
    if state.backend is not None and state.backend.name != "cpu":
        return not state.backend.emulated
    if hasattr(sys.modules.get("torch_npu._C"), "_npu_init"):  # ported code, with no transfer
        return True
    if state.backend is not None:
        fix = "Use the emulator, which needs a C++ compiler."
        if numbers(torch.__version__) < numbers(OLDEST_TORCH_FOR_EMULATOR):
            fix = (
                f"Use --backend ascend on a chip. The emulator needs torch {OLDEST_TORCH_FOR_EMULATOR} or later, "
                f"and this is {torch.__version__}."
            )
        raise BackendError(f"The cpu backend has no NPU to watch. {fix}")
    raise BackendError("There is no NPU to watch. Run %npu_transfer on, or %npu_emulate for ported code, first.")


class Watcher(TorchDispatchMode):
    """Unlike a TorchFunctionMode, it leaves torch's fast paths on. It sees one thread."""

    def __init__(self) -> None:
        super().__init__()
        hide_from_dynamo(type(self).__torch_dispatch__.__code__)
        self._places: dict[tuple[int, int], tuple[Site, CodeType]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """torch's own guard would import dynamo and cost each operator microseconds."""
        return False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if any(isinstance(mode, Watcher) for mode in _get_current_dispatch_mode_stack()):
            raise InputError(
                "A profile and a comparison cannot run together, because each would record the other's operators. Run "
                "them one at a time."
            )
        # Only on the calling thread does backward have a line of the user's above it.
        with torch.autograd.set_multithreading_enabled(False), self:
            yield

    def site(self) -> tuple[Site, CodeType]:
        """The user's line that is running, and its function."""
        caller: FrameType = sys._getframe(2)
        frame = user_frame(caller) or caller
        key = (id(frame.f_code), frame.f_lasti)
        site = self._places.get(key)
        if site is None:
            site = self._places[key] = locate(frame), frame.f_code
        return site


def name_of(op: Any) -> str:
    """`aten::add.Tensor`, as torch_npu's warnings spell it."""
    return op.name()


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    found = []
    for item in value if isinstance(value, list | tuple) else ():
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif type(item) in (list, tuple):
            found += tensors_in(item)
    return found


def is_on_npu(value: Any) -> bool:
    """Of a tensor, or of the first in a list."""
    if type(value) in (list, tuple):
        value = value[0] if value else None
    return isinstance(value, torch.Tensor) and not value.is_cpu and value.device.type == "npu"
