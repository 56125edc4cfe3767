"""Turns a call's arguments into the plain values that the catalogue's rows read."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from npu_notebook.catalog.conditions import TensorInfo

_MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
_SPARSE: dict[torch.layout, Any] = {
    torch.sparse_coo: "coo",
    **dict.fromkeys((torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc), "compressed"),
}
_NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}


def by_name(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of the operator, with its default where the call has none."""
    defaults = _defaults(op)
    named = {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}
    if isinstance(named.get("memory_format"), int):  # as the dispatcher holds it
        named["memory_format"] = _MEMORY_FORMATS[named["memory_format"]]
    return {name: describe(value) for name, value in named.items()}


@functools.cache
def _defaults(op: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in op._schema.arguments}


def describe(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        dense = value.layout == torch.strided and not value.is_nested
        shape, strides = (
            (tuple(value.shape), value.stride()) if dense and not torch.nn.parameter.is_lazy(value) else ((), ())
        )
        return TensorInfo(describe(value.dtype), shape, strides, not value.is_cpu, dense, _SPARSE.get(value.layout, ""))
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, torch.dtype | torch.memory_format):
        return str(value).removeprefix("torch.")
    return value.type if isinstance(value, torch.device) else value


def flattened(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from value
        else:
            yield value


def tensors_among(values: Any) -> list[TensorInfo]:
    return [value for value in flattened(values) if isinstance(value, TensorInfo)]


def promoted(values: Sequence[Any]) -> str:
    """The dtype that torch computes these in. A number or a 0-d tensor counts only if it is of a higher kind."""
    tensors = tensors_among(values)
    numbers = [_NUMBER_DTYPES[type(value)] for value in flattened(values) if type(value) in _NUMBER_DTYPES]
    result = ""
    for group in (
        numbers,
        [each.dtype for each in tensors if not each.ndim],
        [each.dtype for each in tensors if each.ndim],
    ):
        if group:
            result = _outranking(functools.reduce(_common, group), result)
    return result


@functools.cache
def _common(first: str, second: str) -> str:
    if first == second:
        return first
    try:
        return describe(torch.promote_types(getattr(torch, first), getattr(torch, second)))
    except RuntimeError:  # float8 and the wide unsigned integers promote with nothing
        return first


def _outranking(dtype: str, weaker: str) -> str:
    if not weaker or _kind(weaker) <= _kind(dtype):
        return dtype
    if "float" in dtype:  # and the weaker one is complex
        return {"float16": "complex32", "float64": "complex128"}.get(dtype, "complex64")
    return weaker


def _kind(dtype: str) -> int:
    return next((rank for rank, part in enumerate(("bool", "int", "float", "complex")) if part in dtype), 1)
