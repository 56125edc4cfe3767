"""Known reasons for a difference from the CPU. Each is tried on a result that did not pass."""

import contextlib
from typing import NamedTuple

import torch

from npu_notebook.catalog.chips import Chip
from npu_notebook.catalog.operators import short_name
from npu_notebook.diagnostics.compare.measures import Errors, Judgement, Thresholds, dtype_name, measure_finite
from npu_notebook.diagnostics.compare.replay import Replay

# By the name of the switch in `torch.npu`. Composite operators are here because inference mode shows them whole.
_HF32 = {
    **dict.fromkeys(
        """convolution _convolution convolution_backward convolution_overrideable convolution_backward_overrideable
        conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d""".split(),
        "conv",
    ),
    **dict.fromkeys(
        "mm bmm mv addmm addmm_ addbmm addmv baddbmm baddbmm_ matmul matmul_backward linear einsum".split(), "matmul"
    ),
}
_HF32_NOTE = "The chip rounds the inputs to HF32 here. For float32's precision, set `torch.npu.{}.allow_hf32 = False`."
_TANH_NOTE = "The result is gelu's tanh form. torch_npu always computes that form, and ignores `approximate`."
_DEFAULTS = Thresholds(None)


class Difference(NamedTuple):
    replay: Replay
    position: int
    """Among the operator's results."""
    got: torch.Tensor
    want: torch.Tensor
    errors: Errors
    verdict: str


def reconsider(difference: Difference, chip: Chip | None) -> Judgement:
    for allowance in (_cancellation, _hf32, _tanh_gelu, _tied_indices, _tied_maxima):
        if judgement := allowance(difference, chip):
            return judgement
    return Judgement(difference.verdict, difference.errors)


def _hf32(difference: Difference, chip: Chip | None) -> Judgement | None:
    """HF32 keeps about as many digits as float16, so float16's thresholds apply, or more in a sum that cancels."""
    switch = _HF32.get(short_name(difference.replay.plan.name))
    if switch is None or difference.got.dtype != torch.float32 or (chip is not None and not chip.bfloat16):
        return None
    if not getattr(torch.get_device_module("npu"), switch).allow_hf32:
        return None
    verdict = _DEFAULTS.verdict("float16", difference.errors.max_rel)
    if verdict == "pass" or _as_far_off(difference, **_in_hf32(difference.replay)):
        return Judgement("pass", difference.errors, _HF32_NOTE.format(switch))
    return Judgement(
        verdict, difference.errors, f"The error is larger than HF32 can explain. {_HF32_NOTE.format(switch)}"
    )


def _in_hf32(replay: Replay) -> dict[str, torch.Tensor]:
    """The float32 tensors, rounded to 10 bits of mantissa."""
    return {
        name: ((value.cpu().view(torch.int32) + (1 << 12)) >> 13 << 13).view(torch.float32)
        for name, value in replay.arguments.items()
        if isinstance(value, torch.Tensor) and value.dtype == torch.float32 and name not in replay.plan.written
    }


def _cancellation(difference: Difference, chip: Chip | None) -> Judgement | None:
    """A sum that cancels loses its digits on any device. The CPU's error at the same precision shows that."""
    if _as_far_off(difference):
        return Judgement("pass", difference.errors, "The CPU has a similar error in this dtype.")
    return None


def _as_far_off(difference: Difference, **changed: torch.Tensor) -> bool:
    """Whether the CPU, in the operator's own dtype, has at least half of this error."""
    with contextlib.suppress(Exception):  # the CPU lacks the operator for this dtype
        usual = difference.replay.on_cpu(precisely=False, **changed)[difference.position]
        return difference.errors.max_abs <= 2 * measure_finite(usual, difference.want).max_abs
    return False


def _tanh_gelu(difference: Difference, chip: Chip | None) -> Judgement | None:
    if short_name(difference.replay.plan.name) not in ("gelu", "gelu_", "gelu_backward"):
        return None
    if _agree(difference.got, difference.replay.on_cpu(precisely=True, approximate="tanh")[0], difference):
        return Judgement("warn", difference.errors, _TANH_NOTE)
    return None


def _tied_indices(difference: Difference, chip: Chip | None) -> Judgement | None:
    if difference.got.is_floating_point() or difference.got.is_complex() or len(difference.replay.results) == 1:
        return None
    return Judgement("warn", difference.errors, "Indices may differ where values are equal.")


def _tied_maxima(difference: Difference, chip: Chip | None) -> Judgement | None:
    """Whichever of two equal maxima gets the gradient, its sum and its product with the input stay the same."""
    replay = difference.replay
    if replay.plan.name not in ("aten::max_pool2d_with_indices_backward", "aten::max_pool3d_with_indices_backward"):
        return None
    weights = (1.0, replay.arguments["self"].cpu().double())
    got, want = [
        torch.stack([(gradient.cpu().double() * weight).flatten(2).sum(2) for weight in weights])
        for gradient in (difference.got, difference.want)
    ]
    if _agree(got, want, difference):
        return Judgement(
            "warn", difference.errors, "The gradient may go to another element where several maxima are equal."
        )
    return None


def _agree(got: torch.Tensor, want: torch.Tensor, difference: Difference) -> bool:
    return _DEFAULTS.verdict(dtype_name(difference.got.dtype), measure_finite(got.cpu(), want).max_rel) == "pass"
