"""Chooses the dtype to advise where an operator refuses one, or is slow with it."""

import functools
import re
from collections.abc import Sequence

from npu_notebook.catalog.operators.advice import CAST_FLOAT8, INSTEAD
from npu_notebook.catalog.operators.limits import Limit, limits_for

_FITS = "This is exact only where the values fit in 32 bits."
_WHOLE_IN_FLOAT = "This is exact only for values up to 2**24 (16,777,216)."
_FEWER_DIGITS = "This loses precision."
_SMALL_INTEGER = {"int32": "", "int64": "", "float32": ""}
# For each dtype, the dtypes that can replace it, best first, each with what it loses.
_TARGETS = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), _SMALL_INTEGER),
    "int32": {"int64": "", "float32": _WHOLE_IN_FLOAT},
    "uint32": {"int64": "", "int32": "This is exact only for values below 2**31.", "float32": _WHOLE_IN_FLOAT},
    "int64": {"int32": _FITS, "float32": _WHOLE_IN_FLOAT},
    "uint64": {"int64": "This is exact only for values below 2**63.", "int32": _FITS, "float32": _WHOLE_IN_FLOAT},
    "float16": {"float32": ""},
    "bfloat16": {"float32": "", "float16": "This loses values above 65,504."},
    "float32": {"float16": "This loses precision, and values above 65,504."},
    "float64": {"float32": _FEWER_DIGITS},
    "complex32": {"complex64": ""},
    "complex128": {"complex64": _FEWER_DIGITS},
}
_METHODS = {"int32": "int", "int64": "long", "float16": "half", "float32": "float", "complex64": "cfloat"}
_ON_THE_CPU = "No other dtype helps here. Do this step on the CPU, or switch the transfer on, which finds a way."

# The table has no rows for what torch itself refuses, such as a float here.
_INTEGER_OPERATORS = re.compile(r"bitwise_|__i?(and|or|xor|lshift|rshift)__|gcd|lcm|bincount|one_hot|randperm")
_INTEGER_ARGUMENTS = frozenset({"condition", "index", "indices", "mask", "offsets", "repeats", "sorter", "target"})
_FILLING = frozenset({"bernoulli_", "exponential_", "fill_", "normal_", "random_", "uniform_", "zero_"})
"""Factories such as torch.randint end in these, so the user has no tensor to cast."""


def instead_of(operator: str, dtype: str, allowed: tuple[str, ...] = (), family: str = "A2") -> str:
    """What to write where an operator such as `mm` fails with this dtype. `allowed` is the kernel's list, if known."""
    named = [limit for limit in _by_operator(family).get(operator, ()) if dtype in limit.dtypes]
    related = [each for limit in named for each in _related(limit, family)]
    return _advice(operator, dtype, allowed, related, named[0].arguments if named else ())


def instead_of_limit(limit: Limit, dtype: str, family: str) -> str:
    related = _related(limit, family)
    allowed = limit.allowed or next((each.allowed for each in related if each.allowed), ())
    return _advice(limit.overload.partition(".")[0], dtype, allowed, related, limit.arguments)


def _related(limit: Limit, family: str) -> list[Limit]:
    """The limits that the same call can meet once its dtype has changed."""
    return [
        each
        for each in limits_for(family).get(limit.overload, ())
        if each.verdict != "sync" and not set(each.arguments).isdisjoint(limit.arguments)
    ]


@functools.cache
def _by_operator(family: str) -> dict[str, list[Limit]]:
    found: dict[str, list[Limit]] = {}
    for overload, limits in sorted(limits_for(family).items()):
        found.setdefault(overload.partition(".")[0], []).extend(limits)
    return found


def _advice(
    operator: str, dtype: str, allowed: tuple[str, ...], related: Sequence[Limit], arguments: tuple[str, ...]
) -> str:
    if operator in INSTEAD:
        return INSTEAD[operator]
    if dtype.startswith("float8"):
        return CAST_FLOAT8
    unusable = {name for limit in related for name in limit.dtypes}
    if "float" not in dtype and (_INTEGER_OPERATORS.match(operator) or _INTEGER_ARGUMENTS.issuperset(arguments or "-")):
        unusable.add("float32")
    if operator == "cumsum":  # it adds up every integer dtype in int64
        unusable |= {"int32", "int64"}
    for target, loss in _TARGETS.get(dtype, {}).items():
        if target not in unusable and (not allowed or target in allowed):
            return " ".join(filter(None, (_how(operator, arguments, dtype, target), loss)))
    return _ON_THE_CPU


def _how(operator: str, arguments: tuple[str, ...], dtype: str, target: str) -> str:
    if dtype == "float64":  # a cast back would give float32 again
        return f"Use {target}."
    if arguments == ("out",) or operator in _FILLING:
        return f"Create the result in {target}, with dtype=torch.{target}, and cast it afterwards."
    return f"Cast to {target} first, with .{_METHODS[target]}(), and cast the result back if you need to."
