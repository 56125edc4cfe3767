"""Tells listeners of each call of a module, each backward pass and each optimizer's step."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from npu_notebook.backends.untraced import hide_from_dynamo


def untraced(listener: Callable[..., None]) -> Callable[..., None]:
    """torch.compile neither traces the listener, nor breaks its graph for it."""

    def outside_a_graph(*args: Any) -> None:
        if not torch.compiler.is_compiling():
            listener(*args)

    hide_from_dynamo(outside_a_graph.__code__)
    return outside_a_graph


def after_step(listener: Callable[[Any], None]) -> None:
    tell = untraced(listener)
    register_optimizer_step_post_hook(lambda optimizer, args, kwargs: tell(optimizer))


def after_backward(listener: Callable[[list[torch.Tensor]], None]) -> None:
    """It gets the losses on the NPU. A pass inside another, as with checkpointing, is not told."""
    autograd: Any = torch.autograd
    run, tell = autograd._engine_run_backward, untraced(listener)

    @functools.wraps(run)
    def run_and_tell(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = run(outputs, *args, **kwargs)
        losses = [each for each in outputs if isinstance(each, torch.Tensor) and each.device.type == "npu"]
        if losses and torch._C._current_graph_task_id() == -1:
            tell(losses)
        return result

    autograd._engine_run_backward = run_and_tell


def on_new_optimizer(listener: Callable[[Any], None]) -> None:
    optimizer: Any = torch.optim.Optimizer
    add = optimizer.add_param_group

    @functools.wraps(add)
    def add_param_group(self: Any, param_group: Any) -> None:
        listener(self)
        add(self, param_group)

    optimizer.add_param_group = add_param_group


def around_modules(enter: Callable[[Any, Any], None], leave: Callable[[Any, Any], None] = lambda *_: None) -> None:
    """Each gets the module: with its inputs, and with its output. Global hooks would change what dynamo traces."""
    module: Any = torch.nn.Module
    call, before, after, is_compiling = module._call_impl, untraced(enter), untraced(leave), torch.compiler.is_compiling

    def _call_impl(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if is_compiling():
            return call(self, *args, **kwargs)
        before(self, (*args, *kwargs.values()))
        output = None
        try:
            output = call(self, *args, **kwargs)
            return output
        finally:
            after(self, output)

    hide_from_dynamo(_call_impl.__code__, with_its_calls=False)
    module._call_impl = _call_impl
