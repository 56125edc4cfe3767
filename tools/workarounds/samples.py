"""Calls that the chip does not take, from torch's OpInfo samples in every dtype, with edge values."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from npu_notebook.substitutes.workarounds.calls import Call, functional_form, mapped

_NAMES = "float32 float16 bfloat16 float64 int64 int32 int16 int8 uint8 uint16 uint32 bool complex64 complex128"
DTYPES = [getattr(torch, name) for name in _NAMES.split()]
SAMPLES, CALLS, MOST_VALUES = 12, 6, 20_000
_VALUES = ("self", "input", "other", "src", "source", "values", "tensors", "grad", "mat", "vec", "batch", "tensor", "A")

Found = dict[tuple[str, str], dict[str, dict[str, Any]]]
"""By operator and signature, and then by shapes and options: the arguments."""


class Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: Found = collections.defaultdict(dict)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.keep(Call.of(op, args, kwargs or {}))
        return op(*args, **(kwargs or {}))

    def keep(self, call: Call) -> None:
        twin, tensors = functional_form(call.op) if call.op.namespace == "aten" else None, call.tensors
        if twin is None or twin.is_view or torch.Tag.nondeterministic_seeded in twin.tags or "empty" in twin.name():
            return
        if any(
            each.is_nested or each.numel() > MOST_VALUES or not (each.is_sparse or each.layout == torch.strided)
            for each in tensors
        ):
            return
        names = {each.name for each in twin._schema.arguments} - {"layout", "memory_format", "pin_memory"}
        call = Call(twin, {name: value for name, value in call.named.items() if name in names})
        calls = self.found[twin.name(), call.signature]
        options = str(
            [value for value in call.changed(lambda each: each.dim()).named.values() if not isinstance(value, float)]
        )
        if len(calls) < 4 * CALLS:
            calls.setdefault(
                options + str([each.numel() == 0 for each in tensors]),
                call.changed(lambda each: each.detach().clone()).named,
            )


def of_opinfo(info: Any) -> Found:
    watcher = Watcher()
    for dtype in (each for each in DTYPES if info.supports_dtype(each, "cpu")):
        trains = dtype in info.supported_backward_dtypes("cpu") and info.supports_autograd
        with contextlib.suppress(Exception):
            samples = list(itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=trains), 8 * SAMPLES))
            for sample in samples[:: max(len(samples) // SAMPLES, 1)]:
                with contextlib.suppress(Exception), watcher:
                    _backward(info(sample.input, *sample.args, **sample.kwargs))
    return watcher.found


def more() -> Found:
    """Those that OpInfo lacks, or that no dispatch mode sees."""
    watcher, aten = Watcher(), torch.ops.aten
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.complex64, torch.complex128):
        x = torch.randn(5, 3, 3).to(dtype)
        for size in (1, 2, 3):
            watcher.keep(Call.of(aten.linalg_det.default, [x[:, :size, :size]], {}))
        for op in (aten._sparse_mm.default, aten.mm.default):
            watcher.keep(Call.of(op, [(x[0] * (x[0].abs() > 0.5)).to_sparse(), x[1]], {}))
        watcher.keep(Call.of(aten.addmm.default, [x[2], (x[0] * (x[0].abs() > 0.5)).to_sparse(), x[1]], {}))
        watcher.keep(Call.of(aten.ones.default, [[2, 3]], {"dtype": dtype, "device": torch.device("cpu")}))
        for options in (
            ((3, 1, 0, (2, 1)), (2, 2, 1, 2), ((2, 3), (2, 1), 1, 3, True)) if dtype.is_floating_point else ()
        ):
            with watcher:
                _backward(functional.max_pool2d(torch.randn(2, 2, 9, 8).to(dtype).requires_grad_(), *options))
        for op in (aten.conj_physical.default, aten._conj_physical.default):
            watcher.keep(Call.of(op, [x], {}))
        for adds, index in itertools.product((False, True), (torch.tensor([3, 0]), x[:, 0, 0].abs() >= 0)):
            watcher.keep(Call.of(aten._index_put_impl.default, [x, [index], x[index] * 2, adds], {}))
        with watcher:
            x.index_put((x.abs() > 1,), x.new_ones(()))
            x.clone()[x[:, 0, 0].abs() > 1] = 2
    for dtype, first, padded in itertools.product((torch.float32, torch.bfloat16), (False, True), (None, 0, 1)):
        layer = torch.nn.TransformerEncoderLayer(
            8, 2, 16, batch_first=True, norm_first=first, activation=functional.gelu if first else functional.relu
        )
        hidden = torch.arange(5) > torch.tensor([[1], [2], [3], [4], [4]])
        masks = {} if padded is None else {"src_key_padding_mask": hidden[:3]} if padded else {"src_mask": hidden}
        with torch.no_grad(), watcher:
            layer.eval().to(dtype)(torch.randn(3, 5, 8).to(dtype), **masks)
    for dtype in DTYPES:
        for op, extra in ((aten.clone.default, {}), (aten._to_copy.default, {"dtype": torch.float32})):
            watcher.keep(Call.of(op, [torch.ones(3).to(dtype)], extra))
    return watcher.found


def saved_in(folder: Path) -> Found:
    found: Found = collections.defaultdict(dict)
    for path in sorted(folder.glob("*.pt")):
        for key, calls in torch.load(path, weights_only=False).items():
            found[key] |= calls
    return found


def _backward(result: Any) -> None:
    outputs = [
        each
        for each in (result if isinstance(result, tuple | list) else [result])
        if getattr(each, "requires_grad", False)
    ]
    torch.autograd.backward(outputs, [torch.randn_like(each) for each in outputs])


def in_nine_dimensions(calls: list[Call]) -> Call | None:
    whole = (call for call in calls if all(each.numel() and each.dim() and not each.is_sparse for each in call.tensors))
    call = next(whole, None)
    if call is None or (torch.Tag.pointwise not in call.op.tags and "_to_copy" not in call.op.name()):
        return None
    return call.changed(
        lambda each: each.flatten().repeat(512)[:512].view([2] * 9).transpose(0, 8) if each.dim() else each
    )


def with_edges(call: Call) -> Iterator[Call]:
    """The call, then with gaps between its values, with NaN, with infinities, and with the limits of its dtypes."""
    yield call
    if "sparse" in call.signature:
        return
    yield call.changed(lambda each: torch.stack([each, each], -1)[..., 0] if each.dim() < 8 else each)
    if {"alpha", "beta"} <= call.in_full.keys():
        yield Call(call.op, call.named | {"alpha": 2.6, "beta": 1.3})
    is_pointwise = torch.Tag.pointwise in call.op.tags
    for edge in ("nan", "inf", "limits"):
        named = dict(call.named)
        for number, name in enumerate(name for name in named if name.startswith(_VALUES)):
            named[name] = mapped(named[name], lambda each: _planted(each, edge, number, is_pointwise, call))  # noqa: B023
        yield Call(call.op, named)


def _planted(tensor: torch.Tensor, edge: str, shift: int, is_pointwise: bool, call: Call) -> torch.Tensor:
    if tensor.is_floating_point() or tensor.is_complex():
        info = torch.finfo(tensor.dtype)
        limits = [info.max, info.min, info.tiny, 0.0] if is_pointwise else [0.0]  # a sum overflows by its order
        values = {"nan": [torch.nan], "inf": [torch.inf, -torch.inf], "limits": limits}[edge]
    elif (
        edge == "limits"
        and tensor.dtype != torch.bool
        and (tensor.itemsize < 4 or torch.Tag.dynamic_output_shape not in call.op.tags)
    ):
        values = [torch.iinfo(tensor.dtype).max, torch.iinfo(tensor.dtype).min]
    else:
        return tensor
    flat = tensor.flatten().clone()
    for place, value in enumerate(values):
        if place * (shift + 1) < len(flat):
            flat[place * (shift + 1)] = value
    return flat.view(tensor.shape)
