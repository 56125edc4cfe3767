"""One call of an operator, with its arguments by name."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOST_DIMENSIONS = 8


class Call:
    def __init__(self, op: Any, named: dict[str, Any]) -> None:
        self.op, self.named = op, named

    @classmethod
    def of(cls, op: Any, args: Any, kwargs: Any) -> "Call":
        return cls(op, {**dict(zip(defaults(op), args, strict=False)), **kwargs})

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in(list(self.named.values()))

    @property
    def device(self) -> torch.device | None:
        """The NPU that it runs on, if it does."""
        devices = [self.named.get("device"), *(each.device for each in self.tensors)]
        return next((each for each in devices if isinstance(each, torch.device) and each.type == "npu"), None)

    @property
    def signature(self) -> str:
        """Its dtypes in their order, then `sparse` or `9d` where that holds: `complex64 int64`."""
        tensors = self.tensors
        words = [
            str(each).removeprefix("torch.") for each in (*(t.dtype for t in tensors), self.named.get("dtype")) if each
        ]
        if any(each.layout != torch.strided or each.is_nested for each in tensors):
            words.append("sparse")
        elif any(each.dim() > MOST_DIMENSIONS for each in tensors):
            words.append("9d")
        return " ".join(dict.fromkeys(words))

    @property
    def in_full(self) -> dict[str, Any]:
        return {**defaults(self.op), **self.named}

    def run(self, function: Callable[..., Any] | None = None) -> Any:
        """`function` stands in for the operator."""
        __tracebackhide__ = True
        full, by_keyword = self.in_full, {each.name for each in self.op._schema.arguments if each.kwarg_only}
        args = [value for name, value in full.items() if name not in by_keyword]
        return (function or self.op)(*args, **{name: self.named[name] for name in by_keyword & self.named.keys()})

    def changed(self, change: Callable[[Tensor], Any], **others: Any) -> "Call":
        """With each tensor changed."""
        return Call(self.op, {name: mapped(value, change) for name, value in self.named.items()} | others)


@functools.cache
def defaults(op: Any) -> dict[str, Any]:
    return {each.name: each.default_value for each in op._schema.arguments}


@functools.cache
def written_by(op: Any) -> list[str]:
    return [each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]


@functools.cache
def functional_form(op: Any) -> Any:
    """`add.Tensor` for `add_.Tensor` and `add.out`. None where there is no such twin."""
    if not written_by(op):
        return op
    inputs = [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]
    packet = getattr(torch.ops.aten, op._schema.name.partition("::")[2].removesuffix("_"), None)
    for twin in (getattr(packet, name) for name in (packet.overloads() if packet else ())):
        is_alike = [(each.name, str(each.type)) for each in twin._schema.arguments] == inputs
        if is_alike and not written_by(twin) and len(twin._schema.returns) == len(written_by(op)):
            return twin
    return None


@functools.cache
def operator_named(operator: str) -> Any:
    """`torch.ops.aten.add.Tensor` for `aten::add.Tensor`. None for a name that this torch lacks."""
    namespace, _, overload = operator.partition("::")
    name, _, variant = overload.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), name, None), variant or "default", None)


def has_kernel(op: Any, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


def mapped(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(each, change) for each in value)
    return change(value) if isinstance(value, Tensor) else value


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Naming the device is what keeps float64."""
    return tensor.to(tensor.device, dtype)
