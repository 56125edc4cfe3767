"""The calls in which the host waits for the device."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from npu_notebook.catalog.operators import advice, short_name
from npu_notebook.diagnostics.watching import is_on_npu
from npu_notebook.journal import Journal

_thread = threading.local()


@dataclass(frozen=True)
class Wait:
    note: str
    happens: Callable[[Any, Any], bool] = lambda args, kwargs: is_on_npu(args[0])
    """Given the call's positional and keyword arguments."""


def _indexes_with_a_mask(args: Any, kwargs: Any) -> bool:
    return any(is_on_npu(index) and index.dtype in (torch.bool, torch.uint8) for index in args[1])


def _repeats_by_a_tensor(args: Any, kwargs: Any) -> bool:
    return is_on_npu(args[0]) and kwargs.get("output_size") is None


def _counts_classes(args: Any, kwargs: Any) -> bool:
    return is_on_npu(args[0]) and (len(args) < 2 or args[1] == -1)


# torch_npu has one kernel for each of these, so the operators in which torch would wait may never be seen.
_BY_OVERLOAD = {
    "aten::index.Tensor": Wait(advice.MASK_SYNC, _indexes_with_a_mask),
    "aten::index.Tensor_out": Wait(advice.MASK_SYNC, _indexes_with_a_mask),
    "aten::one_hot": Wait(advice.CLASSES_SYNC, _counts_classes),
    "aten::repeat_interleave.Tensor": Wait(advice.REPEAT_SYNC, _repeats_by_a_tensor),
    "aten::repeat_interleave.self_Tensor": Wait(advice.REPEAT_SYNC, _repeats_by_a_tensor),
    "aten::where": Wait(advice.MASK_SYNC),
}


def wait_of(operator: str) -> Wait | None:
    note = advice.SYNCS.get(short_name(operator))
    return Wait(note) if note else _BY_OVERLOAD.get(operator)


def already_counted() -> bool:
    """Whether this thread is inside one of the functions that `watch` reports."""
    return getattr(_thread, "waiting", False)


def _is_read_out_of_sight(self: torch.Tensor) -> bool:
    """torch.tensor and its kin switch dispatch modes off while they read the numbers of a list."""
    return torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python) and is_on_npu(self)


def watch(journal: Journal, waited: Callable[[str, str], None]) -> None:
    """Printing a tensor switches dispatch modes off, and synchronising is no operator."""

    def report(owner: Any, attribute: str, name: str, note: str, waits: Callable[[Any], bool] | None = None) -> None:
        function = getattr(owner, attribute)

        @functools.wraps(function)
        def reporting(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if already_counted() or (waits and not waits(args[0])):
                return function(*args, **kwargs)
            waited(name, note)
            _thread.waiting = True
            try:
                return function(*args, **kwargs)
            finally:
                _thread.waiting = False

        journal.set(owner, attribute, reporting)

    report(torch._tensor_str, "_str", "repr", advice.PRINT_SYNC, is_on_npu)
    for conversion in ("__bool__", "__complex__", "__float__", "__index__", "__int__"):
        report(torch.Tensor, conversion, "aten::item", advice.LIST_SYNC, _is_read_out_of_sight)
    npu = torch.get_device_module("npu")
    for owner in (npu, npu.Stream, npu.Event, getattr(torch, "accelerator", npu)):
        report(owner, "synchronize", "synchronize", advice.EXPLICIT_SYNC)
