"""The memory that a notebook's variables hold, although the running cell has no use for them."""

import collections
import functools
import gc
import types
from collections.abc import Iterator
from typing import Any

import torch

from npu_notebook.calllog.cells import running_shell
from npu_notebook.diagnostics.contents import SHORT, contents
from npu_notebook.diagnostics.memory import owners
from npu_notebook.porting.files import kernel
from npu_notebook.porting.files.cell_order import needs_of


def unused_by_this_cell(has_run: bool) -> dict[tuple[int, int], list[str]]:
    """By device and address, the variables that hold a block. A cell that has run owns those that it binds."""
    if (shell := running_shell()) is None:
        return {}
    texts = shell.history_manager.input_hist_raw
    cell = kernel.names_in(texts[-1])
    functions = [kernel.names_in(text) for text in dict.fromkeys(texts) if "def " in text]
    used = needs_of(cell, functions) | (cell.bound if has_run else set())
    used |= _read_by_functions(used, shell.user_ns)
    holders = collections.defaultdict(list)
    for name, value in list(shell.user_ns.items()):
        if not name.startswith("_") and name not in ("In", "Out"):
            for place in {(each.device, each.address) for each in _held_by(value, 2)}:
                holders[place].append(name)
    return {place: names for place, names in holders.items() if used.isdisjoint(names)}


def _held_by(value: Any, depth: int) -> Iterator[owners.Held]:
    if issubclass(type(value), torch.nn.Module):
        yield from owners.of_parameters([*value.parameters(), *value.buffers()])
    elif issubclass(type(value), torch.optim.Optimizer):
        yield from owners.of_optimizer(value)
    elif issubclass(type(value), torch.Tensor):
        yield from owners.of_parameters([value])
    elif depth and (inside := _inside_a_function(value)):
        for item in inside:
            yield from _held_by(item, depth - 1)
    elif depth:
        for _, item in contents(value)[: 5 * SHORT]:
            yield from _held_by(item, depth - 1)


def _inside_a_function(value: Any) -> list[Any]:
    if type(value) is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if type(value) is types.MethodType:
        return [value.__self__, value.__func__]
    if type(value) is types.FunctionType:
        return [*(value.__defaults__ or ()), *gc.get_referents(*(value.__closure__ or ()))]
    return []


def _read_by_functions(names: set[str], variables: dict[str, Any]) -> set[str]:
    """The variables that the functions among these read when they are called, lambdas too."""
    found, seen, left = set[str](), set[int](), [variables.get(name) for name in names]
    while left:
        if id(value := left.pop()) not in seen:
            seen.add(id(value))
            left += _inside_a_function(value)
            if type(value) is types.FunctionType and value.__globals__ is variables:
                left.append(value.__code__)
            elif type(value) is types.CodeType:
                found.update(value.co_names)
                left += [*value.co_consts, *map(variables.get, value.co_names)]
    return found
