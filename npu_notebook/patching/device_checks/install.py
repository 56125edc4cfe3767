"""Switches the device checks on."""

import builtins
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from npu_notebook.calllog.record import record
from npu_notebook.catalog.rules import RULES
from npu_notebook.import_hooks import add_hook, when_imported
from npu_notebook.journal import Journal
from npu_notebook.patching.device_checks import checks, runners, twins
from npu_notebook.patching.device_checks.forms import FLAG, HELPERS
from npu_notebook.patching.device_checks.modules import find_user_module
from npu_notebook.patching.device_checks.names import CONTAINERS, Mode
from npu_notebook.patching.device_checks.recompiling import plain_code

_HELPER_NAMES = """
    Link attribute built differs equal first_part get handed imports item receiver spelled startswith subject text
    type_of within
"""
_HELPERS = {"pick": twins.pick} | {name: getattr(checks, name) for name in _HELPER_NAMES.split()}
# A class, because dynamo reads nothing but constants and callables from `builtins`.
Helpers = type("Helpers", (), {name: staticmethod(helper) for name, helper in _HELPERS.items()})


def rewrite_user_code(journal: Journal) -> None:
    """Rewrite what is compiled from now on. A child process does this before it has imported torch."""
    add_hook(journal, find_user_module)
    runners.install(journal)
    when_imported(journal, "numba.core.bytecode", functools.partial(_give_numba_plain_code, journal))


def make_checks_hold(journal: Journal, torch: Any, device_type: str, on_import: Callable[[str], None]) -> None:
    """`on_import` is told of each import of a CUDA-only package that is already loaded."""
    Mode.report, Mode.imported, Mode.tracing = _report, on_import, torch.compiler.is_dynamo_compiling
    Mode.device_type = device_type
    journal.set(Mode, "device", torch.device)
    setattr(builtins, HELPERS, Helpers)  # for good: another thread may be in the middle of a check at `off`
    journal.set(builtins, FLAG, True)
    journal.on_undo(twins.restore_replaced_code)


def _report(check: str, cuda: Any, actual: Any) -> None:
    record(RULES["torch.device.__eq__"], check, _describe(cuda), _describe(actual))


def _describe(value: Any) -> str:
    return ", ".join(map(str, value)) if type(value) in CONTAINERS else str(value)


def _give_numba_plain_code(journal: Journal, module: ModuleType) -> None:
    """numba compiles a function's bytecode itself, and cannot follow a call to a helper."""
    get_code_object = module.get_code_object

    def get_plain_code(function: Any) -> Any:
        code = get_code_object(function)
        return code and plain_code(twins.own_code(code))

    journal.set(module, "get_code_object", get_plain_code)
