"""One launch of a Triton kernel, on the emulator's memory."""

import ctypes
import functools
import inspect
import re
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import InterpretedFunction

from npu_notebook.backends.emulator import shapes
from npu_notebook.backends.emulator.npu import graphs
from npu_notebook.patching.kernels import arithmetic
from npu_notebook.state import is_shapes_only

_CANNOT = "Triton's interpreter failed in {}: {}. If the kernel works on a GPU, the emulator does not have it."
_interpreter = threading.RLock()
"""It keeps the program's id in a global."""
_tried: list["Launch"] = []
_only_trying = threading.local()


@dataclass(frozen=True)
class Launch:
    kernel: Any
    named: dict[str, Any]
    grid: Any
    options: dict[str, Any]
    """Such as `num_warps`."""

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [each for each in tree_leaves(self.named) if isinstance(each, torch.Tensor)]

    def on_the_host(self) -> "Launch":
        """With CPU tensors that look at the same memory."""
        return replace(self, named=tree_map_only(torch.Tensor, _host_view, self.named))

    def run(self) -> None:
        __tracebackhide__ = True
        with _interpreter, torch._C._DisableTorchDispatch(), torch.no_grad():
            grid = self.grid(self.named | self.options) if callable(self.grid) else self.grid
            try:
                _interpreted(self.kernel.fn).run(grid=tuple(grid), warmup=False, **self.on_the_host().named)
            except InterpreterError as error:
                if "AssertionError" in str(error):
                    raise
                raise NotImplementedError(_CANNOT.format(self.kernel.fn.__name__, error)) from error


watchers: list[Callable[[list[Launch], Callable[[], None] | None], None]] = []
"""The first gets each launch, then the autotuner's other choices. It must call the function that runs it, if any."""


def launch(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    __tracebackhide__ = True
    options = {name: kwargs.pop(name) for name in list(kwargs) if name not in kernel.arg_names}
    (bound := inspect.signature(kernel.fn).bind(*args, **kwargs)).apply_defaults()
    this = Launch(kernel, dict(bound.arguments), grid, options)
    if warmup or getattr(_only_trying, "now", False):
        _tried.extend([] if warmup else [this])
        return
    if any(each.is_cpu and each.numel() and not each.is_pinned() for each in this.tensors):
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?) (emulated)")
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    choices, _tried[:] = [this, *(each for each in _tried[1:] if each.kernel is kernel)], []
    run = None if is_shapes_only() else this.run
    if run and graphs.is_left_for_replay(run):
        return
    if watchers:
        watchers[0](choices, run)
    elif run:
        run()
    for name, value in this.named.items() if run is None else ():
        if isinstance(value, torch.Tensor) and _may_be_written(kernel, name, value):
            shapes.mark_unknown(value)


def try_a_configuration(tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
    """The emulator has no times, so the first configuration wins."""
    _only_trying.now = True
    try:
        tuner.fn.run(*args, **kwargs, **config.all_kwargs())
    finally:
        _only_trying.now = False
    return [0.0, 0.0, 0.0]


def call_inside_a_kernel(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(function.fn)(*args, **kwargs)


def _may_be_written(kernel: Any, name: str, tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or bool(re.search(rf"(store|atomic_\w+)\(\s*{name}\b", kernel.src))


@functools.cache
def _interpreted(function: Any) -> Any:
    """The interpreter adds its own names to a function's globals, so it gets a copy of them."""
    import triton.language

    arithmetic.install()
    names = {**function.__globals__, **inspect.getclosurevars(function).nonlocals, "_language": triton.language}
    names = {name: arithmetic.usable(value) for name, value in names.items()}
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__annotations__ = function.__annotations__
    return InterpretedFunction(copy)


def _host_view(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cpu or not (size := (storage := tensor.untyped_storage()).nbytes()):
        return tensor if tensor.is_cpu else torch.empty(0, dtype=tensor.dtype, device="cpu")
    memory = torch.frombuffer((ctypes.c_char * size).from_address(storage.data_ptr()), dtype=torch.uint8)
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return view.set_(memory.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
