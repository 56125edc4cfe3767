"""Run, inspect and port CUDA PyTorch code to Ascend NPUs from a notebook."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Each name is imported at first use, so that loading the extension imports neither torch nor pandas.
_EXPORTS = {
    "switch": ("enable", "disable", "transfer", "status", "emulate", "Status"),
    "calllog.log": ("calls",),
    "diagnostics.devices": ("devices",),
    "diagnostics.tensors": ("tensors",),
    "diagnostics.doctor": ("doctor",),
    "diagnostics.check_device": ("check_device",),
    "diagnostics.explain": ("explain",),
    "diagnostics.profile": ("profile",),
    "diagnostics.chip_profile": ("read_profile",),
    "diagnostics.memory": ("memory",),
    "diagnostics.compare": ("compare",),
    "diagnostics.compare.reference": ("save_reference", "compare_reference"),
    "checking.steps": ("check",),
    "checking.result": ("CheckResult",),
    "porting": ("scan", "port", "Port"),
    "errors": ("NpuNotebookError", "InputError", "BackendError", "UnsupportedError", "RankError"),
    "ui.extension": ("load_ipython_extension", "unload_ipython_extension"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
