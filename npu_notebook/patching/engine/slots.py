"""One device parameter of one function: where it sits in a call, and how its value is translated and counted."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from npu_notebook.calllog.record import LOG, compiling, count, note_call, record
from npu_notebook.calllog.sites import package_of
from npu_notebook.catalog.rules import Parameter, Rule
from npu_notebook.patching.engine.device_arguments import CONVERTERS, describe, is_index
from npu_notebook.state import state

NEVER_DEVICES = frozenset({type(None), bool, torch.dtype, torch.Tensor, torch.nn.Parameter})
PLAIN = frozenset({str, int, torch.device})
"""The types whose values can key a shortcut."""
harmless: set[Any] = {"cpu", "meta", torch.device("cpu"), torch.device("meta")}
"""Values that need no look at the caller. `learn_harmless` adds the NPU's own once torch can spell them."""
NO_POSITION = sys.maxsize


def learn_harmless(device_type: str, devices: int) -> None:
    names = [device_type, *(f"{device_type}:{index}" for index in range(devices))]
    harmless.update(names, map(torch.device, names))


def position_of(parameter: Parameter, function: Any, bound: bool) -> int:
    """Its index in `args`. A Python function's own signature decides, since positions move between torch versions."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is not None and parameter.name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        index = code.co_varnames.index(parameter.name)
        return index if index < code.co_argcount else NO_POSITION
    return NO_POSITION if parameter.position is None else parameter.position + bound


def translator(rule: Rule, parameter: Parameter, parses: bool = False) -> Callable[[Any], Any]:
    """A function for a wrapper to call, directly, with the argument. It returns what to pass on.

    If it `parses`, a translated name becomes a `torch.device`, which torch then need not parse at each call.
    """
    convert, shortcuts, getframe = CONVERTERS[parameter.holds], LOG.shortcuts, sys._getframe
    watchers = LOG.watchers
    numbered = "cuda" if rule.names_cuda else None
    keeps_numbers = parameter.holds in ("index", "devices")

    def translate(value: Any) -> Any:
        plain = type(value) in PLAIN
        tracing = is_dynamo_compiling()
        if plain and not tracing:
            frame = getframe(2)
            shortcut = shortcuts.get((id(frame.f_code), frame.f_lasti, translate, value))
            if shortcut is not None:
                row = shortcut[0]
                if row is None or watchers:
                    count(row, frame)
                else:
                    row.count += 1
                return shortcut[1]
        backend = state.backend
        if backend is None or not state.translating:
            return value
        new = convert(value, backend.device_type)
        if tracing or compiling() or (new is value and not (keeps_numbers and _has_numbers(value))):
            return new
        if parameter.holds == "device_type" and package_of(getframe(2)) == "torch":
            return new  # torch saving or restoring CUDA's autocast state on its own account
        before, after = describe(value, numbered), describe(new, backend.device_type)
        if parses and type(new) is str:
            new = torch.device(new)
        if plain:
            note_call((translate, value), new, rule, parameter.name, before, after)
        else:
            record(rule, parameter.name, before, after)
        return new

    return translate


def _has_numbers(value: Any) -> bool:
    return any(map(is_index, value)) if isinstance(value, list | tuple) else is_index(value)
