"""While the transfer is on, importing torch_npu's `transfer_to_npu` does nothing: its patches could not be undone."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from npu_notebook.calllog.record import record
from npu_notebook.catalog.rules import Rule
from npu_notebook.import_hooks import Find, add_hook
from npu_notebook.journal import Journal

_PACKAGE, _NAME = "torch_npu.contrib", "transfer_to_npu"
_RULE = Rule(f"import {_NAME}", "keep", "ignored", "npu_notebook's transfer is on, so this import does nothing.")


def install(journal: Journal) -> None:
    journal.on_undo(_forget)
    add_hook(journal, _find_empty)


def _find_empty(name: str, find: Find) -> ModuleSpec | None:
    return ModuleSpec(name, _Empty()) if name == f"{_PACKAGE}.{_NAME}" else None  # type: ignore[arg-type]


class _Empty:
    def create_module(self, spec: ModuleSpec) -> None:
        """The usual, empty one."""

    def exec_module(self, module: ModuleType) -> None:
        record(_RULE, "", _NAME, "")


def _forget() -> None:
    """So that after `off` the real one can be imported."""
    if isinstance(getattr(sys.modules.get(f"{_PACKAGE}.{_NAME}"), "__loader__", None), _Empty):
        del sys.modules[f"{_PACKAGE}.{_NAME}"]
        vars(sys.modules[_PACKAGE]).pop(_NAME, None)
