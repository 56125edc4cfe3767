"""Starts the transfer in a child process, once the child imports torch. Until then it imports nothing.

This folder is on the path while children are armed, so any Python 3 may run this file: it must stay plain.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would cost every child
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_WORDS = (b"torch", b"cuda", b"device", b"subprocess")
_TOOLS = ("_pytest", "bdb", "cProfile", "coverage", "profile", "trace")
"""These compile the user's code themselves. patching/device_checks/runners.py hooks them."""


def _ours(name: str) -> "Any":
    """A module of npu_notebook, or None where this Python lacks the package."""
    import importlib.util
    import json

    if importlib.util.find_spec("npu_notebook") is None:
        if json.loads(os.environ.get("NPU_NOTEBOOK_HANDOVER", "{}")).get("prefix") != sys.prefix:
            return None
        sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(_HERE))))
    return importlib.import_module("npu_notebook." + name)


def _may_check_devices(path: str) -> bool:
    if "-packages" in path or path.startswith(os.path.dirname(os.__file__)) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError:
        return False
    is_wanted = "NPU_NOTEBOOK_ORDERS" in os.environ or any(word in source for word in _WORDS)
    return is_wanted and b"\0" not in source  # Python also runs .pyc and .zip files


class _Finder:
    """Waits for torch. Before that, the first sign of user code that may check a device starts the rewriting."""

    busy = False
    rewriting = False

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if self.busy or name.startswith("npu_notebook"):
            return None
        self.busy = True
        try:
            if name in ("torch", "torch_npu"):
                child = _ours("launch.child")
                sys.meta_path.remove(self)
                return child and child.spec_that_starts(name, self)
            if self.rewriting:
                return None
            spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
            if name in _TOOLS or (spec and spec.origin and _may_check_devices(spec.origin)):
                self.start_rewriting()
                return sys.meta_path[0].find_spec(name, path, target)  # the finder that has just been added
            return None
        finally:
            self.busy = False

    def start_rewriting(self) -> None:
        if not self.rewriting:
            self.rewriting = True
            child = _ours("launch.child")
            if child:
                child.rewrite_user_code()


_finder = _Finder()


def _claim_script(path: str) -> "Any":
    """Python asks the path hooks whether its script is a package, and if so lets `runpy` run it."""
    if not sys.argv[0] or os.path.abspath(path) != os.path.abspath(sys.argv[0]):
        raise ImportError(path)
    script = _may_check_devices(path) and _ours("launch.script")
    if not script:
        raise ImportError(path)
    sys.path_hooks.remove(_claim_script)  # not before a refusal, after which Python goes on through the list
    _finder.start_rewriting()
    return script.take_over(path)


def _restore_task_queue() -> None:
    """Undoes the 0 that torch_npu set in the notebook. backends/ascend/task_queue.py is the parent's half."""
    chosen = os.environ.pop("NPU_NOTEBOOK_TASK_QUEUE", None)
    if chosen is not None and os.environ.get("TASK_QUEUE_ENABLE") == "0":
        del os.environ["TASK_QUEUE_ENABLE"]
        if chosen:
            os.environ["TASK_QUEUE_ENABLE"] = chosen


def _report_a_crash() -> None:
    """`check` must also hear of a child that dies before any sign of torch."""
    if hasattr(sys, "last_value"):
        incidents = _ours("diagnostics.jobs.incidents")
        if incidents:
            incidents.crashed(sys.last_value)


def _publish_nothing() -> None:
    """Also in a process that never imports torch, such as one that only uploads."""
    incidents = _ours("diagnostics.jobs.incidents")
    if incidents:
        _ours("patching.host.publishing").install(_ours("journal").Journal(), incidents.not_uploaded)


def _run_the_sitecustomize_that_this_one_hides() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _restore_task_queue()
    try:
        _run_the_sitecustomize_that_this_one_hides()
    finally:
        if os.environ.get("NPU_NOTEBOOK_HANDOVER") and sys.version_info[:2] >= (3, 10):
            if os.environ.get("NPU_NOTEBOOK_TRIAL"):
                _publish_nothing()
                __import__("atexit").register(_report_a_crash)
            if os.environ.get("NPU_NOTEBOOK_ORDERS") and _ours("launch.child"):
                _ours("launch.child").follow_orders()
            sys.meta_path.insert(0, _finder)
            if os.environ.get("NPU_NOTEBOOK_REFERENCE"):  # a library may ask about the NPU before it imports torch
                _finder.start_rewriting()
            if sys.argv[0] not in ("-c", "-m", "-", ""):
                sys.path_hooks.insert(0, _claim_script)
            elif "from multiprocessing." in " ".join(sys.orig_argv) and "resource_tracker" not in " ".join(
                sys.orig_argv
            ):
                _finder.start_rewriting()  # a worker runs its parent's script again
