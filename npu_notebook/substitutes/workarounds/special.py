"""Special functions, which torch_npu computes on the host, from the elementary ones that the chip has."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .calls import cast
from .ways import NoWay

_SHIFT = 6
"""From here on, three terms of each asymptotic series give all the digits of float32."""
_HIGHEST_DEGREE = 64


def _in_float32(function: Callable[[Tensor], Tensor], self: Tensor) -> Tensor:
    if self.dtype == torch.float64 or self.is_complex():
        raise NoWay
    return cast(function(self.float()), self.dtype if self.is_floating_point() else torch.get_default_dtype())


def _reflected_and_shifted(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A large argument for the series, the steps that led there (NaN for none), and the angle of the reflection."""
    positive = torch.where(x < 0, 1 - x, x)
    is_small = positive < _SHIFT
    steps = positive.masked_fill(~is_small, math.nan).unsqueeze(-1) + torch.arange(_SHIFT, device=x.device)
    return positive + _SHIFT * is_small, steps, math.pi * (x - x.round())


def _lgamma(x: Tensor) -> Tensor:
    z, steps, angle = _reflected_and_shifted(x)
    series = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + (1 / 12 - (1 / 360 - 1 / 1260 / z**2) / z**2) / z
    value = series - steps.log().nansum(-1)
    value = torch.where(x < 0, math.log(math.pi) - angle.sin().abs().log() - value, value)
    return value.masked_fill(x.isinf() | ((x <= 0) & (angle == 0)), math.inf).masked_fill((x == 1) | (x == 2), 0)


def _digamma(x: Tensor) -> Tensor:
    z, steps, angle = _reflected_and_shifted(x)
    value = z.log() - 0.5 / z - (1 / 12 - (1 / 120 - 1 / 252 / z**2) / z**2) / z**2 - steps.reciprocal().nansum(-1)
    return torch.where(x < 0, (value - math.pi / angle.tan()).masked_fill(angle == 0, math.nan), value)


def _trigamma(x: Tensor) -> Tensor:
    z, steps, _ = _reflected_and_shifted(x)
    value = (1 + (0.5 + (1 / 6 - (1 / 30 - 1 / 42 / z**2) / z**2) / z) / z) / z + steps.pow(-2).nansum(-1)
    return torch.where(x < 0, (math.pi / (math.pi * x).sin()).square() - value, value)


def _zeta(s: int, q: Tensor) -> Tensor:
    """Hurwitz's, by the sum of Euler and Maclaurin. The host reads one number, the lowest q."""
    if not (lowest := float(q.min()) if q.numel() else 0) > -_HIGHEST_DEGREE:
        raise NoWay
    terms = 2 * _SHIFT - math.floor(min(lowest, 0))
    z = q + terms
    tail = (
        z / (s - 1) + 0.5 + s / z * (1 / 12 - (s + 1) * (s + 2) / z**2 * (1 / 720 - (s + 3) * (s + 4) / z**2 / 30240))
    )
    value = sum(((q + term) ** -s for term in range(terms)), (z**-s * tail).nan_to_num(0, math.inf))
    return value.masked_fill((q <= 0) & (q == q.floor()), math.inf).masked_fill(q == math.inf, math.nan)


def _polygamma(n: int, self: Tensor) -> Tensor:
    if n < 2:
        return _in_float32(_trigamma if n else _digamma, self)
    return _in_float32(lambda x: _zeta(n + 1, x) * float((-1) ** (n + 1) * math.factorial(n)), self)


def _erfcx(x: Tensor) -> Tensor:
    """From 3 on by its continued fraction, since erfc soon has no digits left."""
    fraction = x
    for term in range(10, 0, -1):
        fraction = x + term / 2 / fraction
    return torch.where(x < 3, x.square().exp() * x.erfc(), 1 / math.sqrt(math.pi) / fraction)


def _log_ndtr(x: Tensor) -> Tensor:
    t = x / math.sqrt(2)
    return torch.where(x < -1, (_erfcx(-t) / 2).log() - t.square(), (-t.erfc() / 2).log1p())


_Step = Callable[[Tensor, int, Tensor, Tensor], Tensor]


def _polynomial(first: Callable[[Tensor], Tensor], step: _Step, shifted: bool, x: Tensor, n: Tensor) -> Tensor:
    """`step` gives degree k + 1 from degrees k and k - 1. The host reads one number, the highest degree."""
    dtype, x, n = torch.result_type(x, n), torch.as_tensor(x), torch.as_tensor(n)
    x, n = torch.broadcast_tensors(*(each.to(x.device if x.dim() else n.device).float() for each in (x, n)))
    highest = float((n + x * 0).abs().max()) if x.numel() else 0
    if dtype == torch.float64 or not highest <= _HIGHEST_DEGREE:
        raise NoWay
    x, n = 2 * x - 1 if shifted else x, n.trunc()
    before, value = torch.ones_like(x), first(x)
    result = (n == 0).float()
    for degree in range(1, int(highest) + 1):
        result = torch.where(n == degree, value, result)
        before, value = value, step(x, degree, value, before)
    return result


def _chebyshev_step(x: Tensor, k: int, value: Tensor, before: Tensor) -> Tensor:
    return 2 * x * value - before


_CHEBYSHEV = {"t": lambda x: x, "u": lambda x: 2 * x, "v": lambda x: 2 * x - 1, "w": lambda x: 2 * x + 1}
_POLYNOMIALS: dict[str, tuple[Callable[[Tensor], Tensor], _Step]] = {
    **{
        f"{prefix}chebyshev_polynomial_{kind}": (first, _chebyshev_step)
        for kind, first in _CHEBYSHEV.items()
        for prefix in ("", "shifted_")
    },
    "hermite_polynomial_h": (lambda x: 2 * x, lambda x, k, value, before: 2 * x * value - 2 * k * before),
    "hermite_polynomial_he": (lambda x: x, lambda x, k, value, before: x * value - k * before),
    "laguerre_polynomial_l": (
        lambda x: 1 - x,
        lambda x, k, value, before: ((2 * k + 1 - x) * value - k * before) / (k + 1),
    ),
    "legendre_polynomial_p": (
        lambda x: x,
        lambda x, k, value, before: ((2 * k + 1) * x * value - k * before) / (k + 1),
    ),
}
_OF_ONE_ARGUMENT = {"lgamma": _lgamma, "digamma": _digamma, "special_erfcx": _erfcx, "special_log_ndtr": _log_ndtr}

SPECIAL: dict[str, Callable[..., Any]] = {
    "aten::polygamma": _polygamma,
    **{f"aten::{name}": functools.partial(_in_float32, function) for name, function in _OF_ONE_ARGUMENT.items()},
    **{
        f"aten::special_{name}": functools.partial(_polynomial, first, step, name.startswith("shifted"))
        for name, (first, step) in _POLYNOMIALS.items()
    },
}
