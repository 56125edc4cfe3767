"""A launch as plain data, for a process that has another Triton and none of the program's modules."""

import ast
import inspect
import types
from typing import Any

import torch
import triton
import triton.language as tl

from npu_notebook.patching.kernels.launching import Launch

_NAMES = {torch.float8_e4m3fn: "fp8e4nv", torch.float8_e5m2: "fp8e5", torch.bfloat16: "bf16", torch.bool: "i1"}


class CannotPack(Exception):
    pass


def constants_of(launch: Launch) -> dict[str, Any]:
    given = {each.name: launch.named[each.name] for each in launch.kernel.params if each.is_constexpr}
    return given | {name: value for name, value in launch.named.items() if value is None}


def packed(launch: Launch, chip: str) -> dict[str, Any]:
    """Raises CannotPack."""
    packer, constants = _Packer(), constants_of(launch)
    packer.value(launch.kernel)
    return {
        "chip": chip,
        "signature": signature_of(launch),
        "constants": {name: packer.value(value) for name, value in constants.items()},
        "functions": packer.functions,
    }


def signature_of(launch: Launch) -> dict[str, str]:
    constants = constants_of(launch)
    return {name: "constexpr" if name in constants else _type_of(value) for name, value in launch.named.items()}


def _type_of(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        kind = "fp" if value.is_floating_point() else "i" if value.dtype.is_signed else "u"
        return f"*{_NAMES.get(value.dtype) or f'{kind}{8 * value.itemsize}'}"
    if isinstance(value, bool | float):
        return "i1" if isinstance(value, bool) else "fp32"
    return ("i32" if -(2**31) <= value < 2**31 else "i64") if isinstance(value, int) else type(value).__name__


class _Packer:
    def __init__(self) -> None:
        self.functions: list[dict[str, Any]] = []
        self._numbers: dict[int, int] = {}

    def value(self, value: Any, words: frozenset[str] = frozenset()) -> dict[str, Any]:
        """`words` are the attributes that may be read of a module."""
        is_module = isinstance(value, types.ModuleType)
        home = value.__name__ if is_module else getattr(value, "__module__", "")
        if isinstance(value, tl.constexpr):
            return {"constexpr": self.value(value.value)}
        if isinstance(value, tl.dtype):
            return {"dtype": value.name}
        if value is None or isinstance(value, bool | int | float | str):
            return {"plain": value}
        if isinstance(value, tuple):
            return {"tuple": list(map(self.value, value))}
        if str(home).partition(".")[0] in ("triton", "math") and not _is_users_function(value):
            return {"import": [home] if is_module else [home, value.__name__]}
        if is_module:
            return {"namespace": {name: self.value(vars(value)[name]) for name in words & vars(value).keys()}}
        if isinstance(value, triton.JITFunction):
            return {"function": self._function(value)}
        raise CannotPack(f"It uses a {type(value).__name__}.")

    def _function(self, function: Any) -> int:
        if id(function) not in self._numbers:
            self._numbers[id(function)] = len(self.functions)
            self.functions.append(entry := {"name": function.fn.__name__, "source": function.src})
            nodes = list(ast.walk(ast.parse(function.src)))
            words = frozenset(each.attr for each in nodes if isinstance(each, ast.Attribute))
            outer = {**function.fn.__globals__, **inspect.getclosurevars(function.fn).nonlocals}
            read = {each.id for each in nodes if isinstance(each, ast.Name)} - {*function.fn.__code__.co_varnames}
            entry["names"] = {name: self.value(outer[name], words) for name in sorted(read & outer.keys())}
        return self._numbers[id(function)]


def _is_users_function(value: Any) -> bool:
    return isinstance(value, triton.JITFunction) and not value.fn.__module__.startswith("triton.")
