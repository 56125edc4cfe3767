"""What Triton's interpreter lacks: it takes bfloat16's bits for integers, has no libdevice, and no float scalars."""

import functools
import importlib
import types
from collections.abc import Callable
from typing import Any

import numpy
import torch
import triton.language as tl
from triton.runtime import interpreter

_LIBRARIES = ("triton.language.extra.libdevice", "triton.language.extra.cuda.libdevice")
_AS_IN_TORCH = """abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor
    fmod hypot isinf isnan lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc""".split()
_LIBDEVICE = {name: name for name in _AS_IN_TORCH} | {"rint": "round", "nearbyint": "round", "fast_expf": "exp"}


@functools.cache
def install() -> None:
    builder = interpreter.InterpreterBuilder
    for name in ("binary_op", "unary_op", "ternary_op", "create_fma", "create_dot"):
        setattr(builder, name, _in_float32(getattr(builder, name)))
    cast = builder.cast_impl

    def cast_impl(self: Any, source: Any, target: Any) -> Any:
        is_narrow = target.scalar == tl.bfloat16
        return (_narrow if is_narrow else lambda each: each)(
            cast(self, _wide(source), tl.float32 if is_narrow else target)
        )

    builder.cast_impl = cast_impl
    builder.get_bf16 = lambda self, value: _narrow(self.get_fp32(value))
    convert = interpreter._implicit_cvt
    interpreter._implicit_cvt = lambda value: (
        interpreter.interpreter_semantic.to_tensor(value) if isinstance(value, float) else convert(value)
    )
    for owner, name in ((interpreter.ReduceOps, "sum"), (interpreter.ScanOps, "cumsum")):
        setattr(owner, name, _adding_in_float32(getattr(owner, name)))
    for library in map(importlib.import_module, (*_LIBRARIES, "triton.language.math")):
        vars(library).update(
            {
                name: usable(value)
                for name, value in vars(library).items()
                if getattr(value, "__module__", "") in _LIBRARIES
            }
        )


def usable(value: Any) -> Any:
    """For a function that was imported by its name, which the interpreter cannot replace."""
    if type(value) is not types.FunctionType:
        return value
    if value.__module__ in _LIBRARIES:
        return functools.wraps(value)(functools.partial(_through_torch, value.__name__))
    return functools.partial(value, _semantic=interpreter.interpreter_semantic) if tl.core.is_builtin(value) else value


def _wide(value: Any) -> Any:
    if not (isinstance(value, interpreter.TensorHandle) and value.dtype.scalar == tl.bfloat16):
        return value
    return interpreter.TensorHandle((value.data.astype(numpy.uint32) << 16).view(numpy.float32), tl.float32)


def _narrow(handle: Any) -> Any:
    if handle.data.dtype != numpy.float32:  # a comparison's
        return handle
    rounded = torch.from_numpy(numpy.array(handle.data)).bfloat16().view(torch.int16).numpy()
    return interpreter.TensorHandle(rounded.view(numpy.uint16), tl.bfloat16)


def _in_float32(method: Callable[..., Any]) -> Callable[..., Any]:
    """The result has the dtype of the last tensor, which for a product is its accumulator."""

    def widened(self: Any, *args: Any) -> Any:
        last = [each for each in args if isinstance(each, interpreter.TensorHandle)][-1]
        result = method(self, *map(_wide, args))
        return _narrow(result) if last.dtype.scalar == tl.bfloat16 else result

    return widened


def _adding_in_float32(method: Callable[..., Any]) -> Callable[..., Any]:
    def widened(self: Any, values: Any) -> Any:
        if values.dtype != tl.bfloat16:
            return method(self, values)
        result = method(self, values.to(tl.float32))
        return [result[0].to(tl.bfloat16)] if isinstance(result, list) else result.to(tl.bfloat16)

    return widened


def _through_torch(name: str, *arguments: Any) -> Any:
    if name not in _LIBDEVICE:
        raise NotImplementedError(f"libdevice.{name} may work on a chip, but the emulator does not have it.")
    tensors = [interpreter.interpreter_semantic.to_tensor(each) for each in arguments]
    values = [torch.from_numpy(numpy.array(_wide(each.handle).data)) for each in tensors]
    widest = max(tensors, key=lambda each: (len(each.shape), each.dtype.is_floating()))
    result = getattr(torch, _LIBDEVICE[name])(*values)
    dtype = tl.int1 if result.dtype == torch.bool else tl.float64 if result.dtype == torch.float64 else tl.float32
    handle = interpreter.TensorHandle((result.float() if dtype == tl.float32 else result).numpy(), dtype)
    return tl.tensor(handle, tl.block_type(dtype, list(result.shape)) if widest.shape else dtype)
