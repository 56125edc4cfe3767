"""On a real chip, the profile checks each call against the catalogue's limits itself."""

import functools
from dataclasses import replace
from typing import Any

import torch

from npu_notebook.backends.limits.describing import by_name, describe
from npu_notebook.backends.limits.on_chip import checker_for_this_chip
from npu_notebook.backends.limits.policy import Listener
from npu_notebook.catalog.conditions import TensorInfo
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.diagnostics.watching import is_on_npu
from npu_notebook.journal import Journal
from npu_notebook.substitutes.workarounds import kernels

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


class ChipChecks:
    def __init__(self, torch_npu: str, listener: Listener) -> None:
        self._torch_npu, self._listener = torch_npu, listener

    def check(self, op: Any, args: Any, kwargs: Any) -> None:
        """A call that is worked around reports itself."""
        if op is not _ATTENTION and any(map(is_on_npu, args)):
            finding = checker_for_this_chip(self._torch_npu).check(op, args, kwargs)
            if not (finding and kernels.would_take(op, args, kwargs)):
                self._report(finding)

    def watch_attention(self, journal: Journal) -> None:
        """torch_npu chooses attention's path above autograd, where no dispatch mode sees the call."""
        attend = torch.nn.functional.scaled_dot_product_attention

        @functools.wraps(attend)
        def checked(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if not torch.compiler.is_compiling() and any(map(is_on_npu, (*args, *kwargs.values()))):
                arguments = {name: _autocast(value) for name, value in by_name(_ATTENTION, args, kwargs).items()}
                self._report(checker_for_this_chip(self._torch_npu).check_named(_ATTENTION.name(), arguments))
            return attend(*args, **kwargs)

        journal.set(torch.nn.functional, "scaled_dot_product_attention", checked)

    def _report(self, finding: Ruling | None) -> None:
        if finding is not None:
            self._listener(finding, "ran")


def _autocast(value: Any) -> Any:
    """What torch_npu's kernel will be given."""
    is_float = isinstance(value, TensorInfo) and value.dtype in ("float32", "float16", "bfloat16")
    if is_float and torch.is_autocast_enabled("npu"):
        return replace(value, dtype=describe(torch.get_autocast_dtype("npu")))
    return value
