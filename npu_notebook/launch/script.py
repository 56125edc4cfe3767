"""Runs a child's main script as Python would, but with its device checks rewritten."""

import os
import runpy
import sys
import traceback
from importlib.machinery import SourceFileLoader
from types import TracebackType
from typing import Any

from npu_notebook.calllog.sites import OUR_FOLDER, user_frame
from npu_notebook.diagnostics.jobs.incidents import gave_up
from npu_notebook.patching.device_checks.runners import compile_file

_WATCHING = tuple(OUR_FOLDER + name for name in ("diagnostics", "launch/child", "launch/reach", "records"))
_MISTAKES = ("AssertionError", "AttributeError", "IndexError", "KeyError", "NameError", "TypeError", "ValueError")


def is_our_mistake(innermost_file: str, error: str) -> bool:
    """The code that watches a program never raises these on purpose."""
    return innermost_file.startswith(_WATCHING) and error in _MISTAKES


def take_over(path: str) -> object:
    """Given an importer for its script, Python puts the path first on `sys.path` and calls this function of runpy."""
    private: Any = runpy
    usual = private._run_module_as_main

    def run_as_main(*args: Any) -> None:
        private._run_module_as_main = usual
        sys.path_importer_cache.pop(path, None)
        sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [os.path.dirname(os.path.realpath(path))]
        loader, namespace = SourceFileLoader("__main__", path), vars(sys.modules["__main__"])
        namespace.update(__file__=path, __cached__=None, __loader__=loader)
        try:
            exec(compile_file(loader.get_data(path), path, "exec"), namespace)
        except BaseException as error:
            if isinstance(error, SystemExit):
                gave_up(error, user_frame([frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]))
            _start_traceback_at(path)
            raise

    private._run_module_as_main = run_as_main
    return object()


def _start_traceback_at(path: str) -> None:
    hook = sys.excepthook

    def without_our_frames(kind: type[BaseException], error: BaseException, below: TracebackType | None) -> None:
        while below is not None and below.tb_frame.f_code.co_filename != path:
            below = below.tb_next
        sys.excepthook = hook
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(below)]
        shown = below if files and is_our_mistake(files[-1], kind.__name__) else _without_wrappers(below)
        hook(kind, error.with_traceback(shown), shown)

    sys.excepthook = without_our_frames


def _without_wrappers(below: TracebackType | None) -> TracebackType | None:
    """The stand-ins for torch's functions are ours too."""
    kept: list[TracebackType] = []
    while below is not None:
        if not str(below.tb_frame.f_globals.get("__name__")).startswith("npu_notebook."):
            kept.append(below)
        below = below.tb_next
    for step in reversed(kept):
        below = TracebackType(below, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return below
