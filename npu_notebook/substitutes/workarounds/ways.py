"""The general ways round. Each takes a call of an operator that changes none of its arguments."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .calls import Call, cast, mapped, tensors_in, written_by
from .host import write_into

_SMALL_INTEGERS = (torch.bool, torch.int8, torch.uint8, torch.int16, torch.uint16)
_HALVES = (torch.float16, torch.bfloat16)
_INDICES = ("condition", "index", "indices", "mask", "target", "sorter")
_SINGLES = {torch.float64: torch.float32, torch.complex128: torch.complex64}
_BYTES = {1: torch.int8, 2: torch.float16, 4: torch.float32, 8: torch.int64}
_MOVING = frozenset(
    """cat clone flip gather index index_copy index_select masked_select repeat roll scatter stack take tril triu
    where reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d
    repeat_interleave channel_shuffle pixel_shuffle pixel_unshuffle masked_scatter narrow_copy im2col""".split()
)
"""These only move values, whatever their options."""
_LINEAR = _MOVING | frozenset(
    """col2im constant_pad_nd cumsum embedding_dense_backward fill index_add index_fill index_put _index_put_impl
    masked_fill mean put reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward scatter_add sum trace
    unfold_backward zero""".split()
)
"""These treat the real and the imaginary parts alike."""


class NoWay(Exception):
    """This call has an option for which the way does not hold."""


def _name(call: Call) -> str:
    return call.op._schema.name.partition("::")[2]


def _with_values(call: Call, change: Callable[[Tensor], Tensor], **others: Any) -> Call:
    """Its indices and masks stay as they are."""
    kept = {name: value for name, value in call.named.items() if name in _INDICES and not _holds_floats(value)}
    return Call(
        call.op,
        Call(call.op, {n: v for n, v in call.named.items() if n not in kept}).changed(change, **others).named | kept,
    )


def _holds_floats(value: Any) -> bool:
    return any(each.is_floating_point() for each in tensors_in(value))


def _result_dtypes(call: Call) -> list[torch.dtype]:
    """As torch would give them. A kernel for the meta device computes nothing."""
    on_meta = call.changed(
        lambda each: torch.empty_like(each, device="meta") if each.dim() or not each.is_cpu else each,
        **({"device": torch.device("meta")} if call.named.get("device") else {}),
    )
    return [each.dtype for each in tensors_in(on_meta.run())]


def _in_other_dtypes(others: dict[torch.dtype, torch.dtype], call: Call) -> Any:
    """The results get the dtypes that the call itself would give."""
    given = [each.dtype for each in call.tensors if each.dtype in others]
    asked = {"dtype": others[dtype]} if (dtype := call.named.get("dtype")) in others else {}
    if not (given or asked):
        raise NoWay
    result = _with_values(call, lambda each: cast(each, others.get(each.dtype, each.dtype)), **asked).run()
    try:
        dtypes = iter(_result_dtypes(call))
    except (NotImplementedError, RuntimeError):  # the shape depends on the values
        back = {others[each]: each for each in reversed(given)}
        dtypes = iter([back.get(each.dtype, each.dtype) for each in tensors_in(result)])
    return mapped(result, lambda each: cast(each, next(dtypes)))


def _widened(narrow: tuple[torch.dtype, ...], wide: torch.dtype, call: Call) -> Any:
    return _in_other_dtypes(dict.fromkeys(narrow, wide), call)


def with_long_indices(call: Call) -> Any:
    indices = {name: mapped(call.named[name], Tensor.long) for name in ("index", "target") if name in call.named}
    if not indices:
        raise NoWay
    return Call(call.op, call.named | indices).run()


def in_parts(call: Call) -> Any:
    """Once for the real parts, and once for the imaginary ones."""
    if _name(call) not in _LINEAR or call.named.get("reduce") or isinstance(call.named.get("alpha"), complex):
        raise NoWay

    def part(index: int) -> Tensor:
        def of(tensor: Tensor) -> Tensor:
            if not tensor.is_complex():
                raise NoWay
            return torch.view_as_real(tensor.resolve_conj())[..., index]

        others = {
            name: (complex(value).real, complex(value).imag)[index]
            for name in ("value", "self", "other")
            if isinstance(value := call.named.get(name), int | float | complex)
        }
        if (dtype := call.named.get("dtype")) is not None:
            others["dtype"] = dtype.to_real()
        return _with_values(call, of, **others).run()

    return torch.view_as_complex(torch.stack([part(0), part(1)], -1))


def as_bytes(call: Call) -> Any:
    values = [each for name, value in call.named.items() if name not in _INDICES for each in tensors_in(value)]
    if (
        _name(call) not in _MOVING
        or {"value", "reduce"} & call.named.keys()
        or len({each.dtype for each in values}) != 1
    ):
        raise NoWay
    if (dtype := values[0].dtype).itemsize not in _BYTES or len(values) < ("other" in call.named) + 1:
        raise NoWay
    return (
        _with_values(call, lambda each: each.resolve_conj().resolve_neg().view(_BYTES[dtype.itemsize]))
        .run()
        .view(dtype)
    )


def decomposed(call: Call) -> Any:
    from torch._decomp import decomposition_table

    if call.op not in decomposition_table:
        raise NoWay
    result = call.run(decomposition_table[call.op])
    inputs = {each.untyped_storage()._cdata for each in call.tensors}
    return mapped(result, lambda each: each.clone() if each.untyped_storage()._cdata in inputs else each)


def flattened(call: Call) -> Any:
    """For an operator that treats each value by itself, in more dimensions than the chip takes."""
    if torch.Tag.pointwise not in call.op.tags and _name(call) not in ("clone", "_to_copy"):
        raise NoWay
    shape = torch.broadcast_shapes(*(each.shape for each in call.tensors))
    flat = call.changed(lambda each: _packed(each.expand(shape)).view(-1) if each.dim() else each)
    return mapped(flat.run(), lambda each: each.view(shape))


def _packed(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_contiguous() else copy_in_slices(tensor.new_empty(tensor.shape), tensor)


def copy_in_slices(target: Tensor, source: Tensor) -> Tensor:
    """Along the shortest dimensions, until the chip takes the rest."""
    source = source.expand(target.shape)
    if target.dim() <= 8:
        return target.copy_(source)
    if target.is_contiguous() and source.is_contiguous():
        target.view(-1).copy_(source.view(-1))
        return target
    shortest = min(range(target.dim()), key=target.size)
    for index in range(target.size(shortest)):
        copy_in_slices(target.select(shortest, index), source.select(shortest, index))
    return target


def in_single_precision(call: Call) -> Any:
    """It loses digits, so it is only ever the user's choice."""
    if not (names := written_by(call.op)):
        return _in_other_dtypes(_SINGLES, call)
    single = call.changed(lambda each: cast(each, _SINGLES.get(each.dtype, each.dtype)))
    result = single.run()
    targets, values = (tensors_in([each.named.get(name) for name in names]) for each in (call, single))
    written = {id(each): write_into(target, each) for target, each in zip(targets, values, strict=True)}
    return mapped(result, lambda each: written.get(id(each), each))


WAYS: dict[str, Callable[[Call], Any]] = {
    "int32": functools.partial(_widened, _SMALL_INTEGERS, torch.int32),
    "int64": functools.partial(_widened, (*_SMALL_INTEGERS, torch.int32, torch.uint32), torch.int64),
    "float32": functools.partial(_widened, (*_SMALL_INTEGERS, *_HALVES), torch.float32),
    "complex64": functools.partial(_widened, (torch.complex32,), torch.complex64),
    "long indices": with_long_indices,
    "parts": in_parts,
    "bytes": as_bytes,
    "flat": flattened,
    "decomposed": decomposed,
}
"""In the order in which `tools/workarounds` tries them."""
