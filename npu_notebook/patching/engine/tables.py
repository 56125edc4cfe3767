"""torch and others keep tables of functions, by identity. A stand-in must be found wherever its original is."""

from collections.abc import MutableMapping
from typing import Any

import torch
from torch.jit import _builtins
from torch.utils._device import _device_constructors

from npu_notebook.journal import Journal
from npu_notebook.patching.engine.stand_ins import pairs


def before_patching(journal: Journal) -> None:
    # These are filled once, from whatever `torch.zeros` is at that moment.
    _device_constructors()
    _builtins._get_builtin_table()
    _forget_overridable_functions()
    journal.on_undo(_forget_overridable_functions)


def after_patching() -> None:
    for original, stand_in in pairs():
        if operator := _builtins._find_builtin(original):
            _builtins._register_builtin(stand_in, operator)  # or TorchScript could not compile a call to it


def add_wrappers(table: Any) -> None:
    """Enter each original and its stand-in alike. That is harmless after `off`, so it is not undone."""
    for pair in pairs():
        known = next((each for each in pair if each in table), None)
        for each in pair if known is not None else ():
            if isinstance(table, MutableMapping):
                table.setdefault(each, table[known])
            else:
                table.add(each)


def _forget_overridable_functions() -> None:
    for value in vars(torch.overrides).values():
        if getattr(value, "__module__", None) == "torch.overrides" and hasattr(value, "cache_clear"):
            value.cache_clear()
