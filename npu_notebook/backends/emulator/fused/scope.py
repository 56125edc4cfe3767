"""What every fused operator has in common."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from npu_notebook.backends.emulator import limits

F = TypeVar("F", bound=Callable[..., Any])
OPERATORS: dict[str, Callable[..., Any]] = {}
"""By their names in `torch_npu` and in `torch.ops.npu`."""


def fused(function: F) -> F:
    """Like torch_npu's, the operator exists only for NPU tensors, and has limits of its own."""
    name, signature = f"npu::{function.__name__}", inspect.signature(function)

    @functools.wraps(function)
    def operator(*args: Any, **kwargs: Any) -> Any:
        tensors = _tensors_in(args, kwargs)
        if not any(tensor.device.type == "npu" for tensor in tensors):
            raise NotImplementedError(
                f"Could not run '{name}' with arguments from the 'CPU' backend. Move them to the NPU. (emulated)"
            )
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        limits.check(name, **call.arguments)
        with limits.unchecked():
            return function(*args, **kwargs)

    OPERATORS[function.__name__] = operator
    return cast(F, operator)


def lacking(names: str, **defaults: Any) -> Callable[[F], F]:
    """Keyword options of the real operator that the emulator takes only at their defaults. `names` default to None."""
    defaults.update(dict.fromkeys(names.split()))

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def operator(*args: Any, **kwargs: Any) -> Any:
            given = {name: kwargs.pop(name) for name in defaults if name in kwargs}
            refuse(function.__name__, **{name: not _is(value, defaults[name]) for name, value in given.items()})
            return function(*args, **kwargs)

        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        more = [inspect.Parameter(name, keyword, default=value) for name, value in defaults.items()]
        vars(operator)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *more])
        return cast(F, operator)

    return decorate


def refuse(operator: str, **is_used: bool) -> None:
    if names := [name for name, used in is_used.items() if used]:
        raise NotImplementedError(
            f"The emulator's {operator} has no {' and no '.join(names)}. The real operator supports that."
        )


def without_backward(function: F) -> F:
    """torch_npu has no gradient for this operator. As there, backward warns, and no gradient reaches the inputs."""

    @functools.wraps(function)
    def operator(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            result = function(*args, **kwargs)
        inputs = [each for each in _tensors_in(args, kwargs) if each.requires_grad]
        if not (inputs and torch.is_grad_enabled()):
            return result
        return tree_map_only(torch.Tensor, lambda each: _DeadEnd.apply(function.__name__, [each], *inputs), result)

    vars(operator)["has_backward"] = False
    return cast(F, operator)


class _DeadEnd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, result: list[torch.Tensor], *inputs: torch.Tensor) -> torch.Tensor:
        ctx.operator = name
        return result[0].detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[None, ...]:
        warnings.warn(f"npu::{ctx.operator} has no backward, so its inputs get no gradient. (emulated)", stacklevel=1)
        return (None,) * len(ctx.needs_input_grad)


def _is(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, (int, float, str)) and value == default)


def _tensors_in(*values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
