"""What the guards share: putting one in front of a function, and writing a row into the call log."""

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from npu_notebook.calllog.record import record
from npu_notebook.catalog.rules import Rule
from npu_notebook.catalog.shapes_only import FILES, GUESSES
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal

Function = Callable[..., Any]


def log(api: str, what: str, subject: object = "") -> None:
    """`what` is a key of GUESSES or FILES."""
    record(Rule(api, "keep"), what, str(subject), "", "approximate", (GUESSES | FILES)[what])


def name_of(target: Any) -> str:
    """Of a path or an open file. It is empty for a buffer."""
    path = target if isinstance(target, str | bytes | os.PathLike) else getattr(target, "name", None)
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""


def guard(journal: Journal, owner: Any, name: str, replacement: Function) -> None:
    """`replacement` gets the original first. Names that were imported from a module earlier are replaced too."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return replacement(original, *args, **kwargs)

    journal.set(owner, name, guarded)
    for module in list(sys.modules.values()) if isinstance(owner, ModuleType) else ():
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # a lazy module would load at any other access
            for alias in [alias for alias, value in list(names.items()) if value is original]:
                journal.set_item(names, alias, guarded)


def guard_when_imported(journal: Journal, module: str, path: str, replacement: Function) -> None:
    """`path` is a function's name, or `Class.method`. Not every version has it."""

    def on_import(loaded: ModuleType) -> None:
        *classes, name = path.split(".")
        owner = getattr(loaded, classes[0], None) if classes else loaded
        if hasattr(owner, name):
            guard(journal, owner, name, replacement)

    when_imported(journal, module, on_import)
