"""How far a result is from its reference, and the verdict on that."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from npu_notebook.diagnostics.compare.result import VERDICTS
from npu_notebook.errors import InputError

DEFAULTS = {"float64": (1e-9, 1e-6), "float32": (1e-4, 1e-3), "float16": (2e-3, 5e-3), "bfloat16": (5e-3, 8e-3)}
"""`max_rel_error` above which the verdict is `warn`, and `fail`. One rounding to bfloat16 alone gives up to 0.0039."""
GivenThresholds = float | Mapping[Any, float | tuple[float, float]] | None


class Errors(NamedTuple):
    max_abs: float
    max_rel: float
    """The largest error over the reference's largest value. Element by element, values near 0 would swamp it."""
    cosine: float


UNMEASURED = Errors(math.nan, math.nan, math.nan)


class Judgement(NamedTuple):
    verdict: str
    errors: Errors
    note: str = ""
    first_not_finite: bool = False
    """Whether the first NaN or Inf of the comparison appeared here."""

    @property
    def badness(self) -> tuple[int, float]:
        return -VERDICTS.index(self.verdict), 0 if math.isnan(self.errors.max_rel) else self.errors.max_rel


class Thresholds:
    def __init__(self, given: GivenThresholds, slack: float = 1.0) -> None:
        if given is None:
            given = {}
        by_dtype = given if isinstance(given, Mapping) else dict.fromkeys(DEFAULTS, given)
        self.given = {_dtype(key): _bounds(value) for key, value in by_dtype.items()}
        self._bounds = {name: (warn * slack, fail * slack) for name, (warn, fail) in DEFAULTS.items()} | self.given

    def verdict(self, dtype: str, error: float) -> str:
        """Integers and booleans must be equal."""
        real = {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)
        warn, fail = self._bounds.get(real, (0.25, 0.25) if dtype.startswith("float") else (0, 0))  # float8
        if error <= warn:
            return "pass"
        return "warn" if error <= fail else "fail"


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _dtype(key: Any) -> str:
    if dtype_name(key) not in DEFAULTS:
        raise InputError(f"There is no threshold for {key!r}. Choose one of: {', '.join(DEFAULTS)}.")
    return dtype_name(key)


def _bounds(value: Any) -> tuple[float, float]:
    try:
        warn, fail = map(float, value if isinstance(value, tuple | list) else (value, value))
    except (TypeError, ValueError):
        warn = fail = math.nan
    if not 0 <= warn <= fail:
        raise InputError(f"{value!r} is not a threshold. Give a number from 0, or a pair: warn, then fail.")
    return warn, fail


def measure(got: torch.Tensor, want: torch.Tensor, scratch: torch.Tensor | None = None) -> Errors | None:
    """None where one is not finite, or is too large for this quick way: see `measure_finite`.

    `scratch` is two rows of float32 to work in. Fresh memory for each operator would cost more than the sums.
    """
    got, want = _in_one_order(got, want)
    precise = got.dtype not in (torch.float32, torch.float16, torch.bfloat16)
    if precise or scratch is None or got.numel() > scratch.shape[1]:
        got, want = (_flat(each.cpu(), torch.float64 if precise else torch.float32) for each in (got, want))
        difference = got - want
    else:
        difference, rounded = scratch[:, : got.numel()]
        difference.view(got.shape).copy_(got)
        rounded.view(got.shape).copy_(want)
        difference -= (want := rounded)
    largest, scale = (max(-low.item(), high.item()) for low, high in map(torch.aminmax, (difference, want)))
    if largest == 0 and math.isfinite(scale):
        return Errors(0.0, 0.0, 1.0)
    own, shared, squared = want.dot(want).item(), want.dot(difference).item(), difference.dot(difference).item()
    if not math.isfinite(largest + own + shared + squared):
        return None
    lengths = math.sqrt(own * max(own + 2 * shared + squared, 0))
    cosine = min((own + shared) / lengths, 1.0) if lengths else float(largest < scale)
    return Errors(largest, largest / scale if scale else math.inf, cosine)


def measure_finite(got: torch.Tensor, want: torch.Tensor) -> Errors:
    """Over the places where both are finite."""
    got, want = _flat(got, torch.float64), _flat(want, torch.float64)
    both = got.isfinite() & want.isfinite()
    return (measure(got[both], want[both]) if both.any() else Errors(0.0, 0.0, 1.0)) or UNMEASURED


def _in_one_order(got: torch.Tensor, want: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Where both are laid out alike, in the order of their memory, which spares a slow copy of each."""
    if got.is_contiguous() or got.stride() != want.stride():
        return got, want
    order = sorted(range(got.dim()), key=got.stride, reverse=True)
    return got.permute(order), want.permute(order)


def _flat(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    return real.to(dtype).reshape(-1)
