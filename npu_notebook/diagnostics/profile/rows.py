"""A profile's rows: one for each operator and placement at each line of the user's, and of a library's."""

import bisect
import sys
import threading
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from npu_notebook.backends.limits import Outcome
from npu_notebook.backends.limits.checker import computes
from npu_notebook.calllog.findings import DETOURS, backward_step, note_on
from npu_notebook.calllog.sites import OUR_FOLDER, locate, package_of, user_frame
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.diagnostics.profile.result import Clock, Row
from npu_notebook.places import Site

# Their lines say nothing that the operator's name does not.
_PLUMBING = frozenset({"torch", "torch_npu", *sys.stdlib_module_names})
_NODES_KEPT = 200_000

_Site = tuple[Site, str, CodeType, CodeType]
"""With the library's line. It holds both code objects, so that their ids stay their own."""


class _Nodes(threading.local):
    """The lines that made a thread's nodes of the autograd graph, which it numbers in order."""

    def __init__(self) -> None:
        self.ends: list[int] = [torch.autograd._get_sequence_nr()]
        self.sites: list[_Site | None] = [None]


class Rows:
    def __init__(self, recorded: list[Row]) -> None:
        self._recorded = recorded
        self._rows: dict[tuple[Any, ...], Row] = {}
        self._sites: dict[tuple[int, ...], _Site] = {}
        self._nodes = _Nodes()
        self._is_library: dict[str, bool] = {}

    def clear(self) -> None:
        self._rows.clear()
        self._recorded.clear()

    def count(self, op: str, placement: str, note: str = "", seconds: float = 0.0, size: int = 0) -> Row:
        caller = sys._getframe(1)
        forward = None if placement == "npu" else self._forward_site(caller)
        site, library, code, _ = forward or self._site(caller)
        key = (site, library, op, placement, note, forward is None)
        row = self._rows.get(key)
        if row is None:
            row = self._rows[key] = Row(*site.columns, op, placement, note=note, library=library)
            row.function, row.backward = (
                f"{library.partition(':')[0] or row.file or row.cell}:{code.co_firstlineno}",
                backward_step(),
            )
            row.computes = placement != "npu" or computes(op)
            self._recorded.append(row)
        row.count += 1
        row.seconds += seconds
        row.bytes += size
        row.last_step = Clock.steps
        return row

    def note_nodes(self) -> None:
        """The line that is running has made the nodes that are new."""
        nodes, end = self._nodes, torch.autograd._get_sequence_nr()
        if end != nodes.ends[-1]:
            nodes.ends.append(end)
            nodes.sites.append(self._site(sys._getframe(1)))
            if len(nodes.ends) > _NODES_KEPT:
                del nodes.ends[: _NODES_KEPT // 2], nodes.sites[: _NODES_KEPT // 2]
                nodes.sites[0] = None

    def _forward_site(self, frame: FrameType | None) -> _Site | None:
        """In backward, unless that is running code of the user's, such as a checkpointed function."""
        if (node := torch._C._current_autograd_node()) is None:
            return None
        user = user_frame(frame)
        while frame is not None and frame.f_code.co_name != "_engine_run_backward":
            if frame is user:
                return None
            frame = frame.f_back
        index = bisect.bisect(self._nodes.ends, node._sequence_nr())
        return self._nodes.sites[index] if index < len(self._nodes.ends) else None

    def count_finding(self, finding: Ruling, outcome: Outcome) -> Row:
        placement = {"host": "cpu_fallback"}.get(finding.effect, finding.effect)
        if outcome in DETOURS:
            placement = "cpu_fallback" if outcome == "on_host" else "workaround"
        row = self.count(finding.operator, placement, note_on(finding, outcome))
        row.finding = finding
        return row

    def here(self) -> object:
        """The same object for all the operators of one call in the user's code."""
        return self._site(sys._getframe(1))

    def _site(self, caller: FrameType) -> _Site:
        user, inner = user_frame(caller) or caller, caller
        while inner is not user and inner.f_back is not None:
            path = inner.f_code.co_filename
            if path not in self._is_library:
                self._is_library[path] = not path.startswith((OUR_FOLDER, "<")) and package_of(inner) not in _PLUMBING
            if self._is_library[path]:
                break
            inner = inner.f_back
        key = (id(user.f_code), user.f_lasti, id(inner.f_code), inner.f_lasti)
        site = self._sites.get(key)
        if site is None:
            library = "" if inner is user else f"{_short_path(inner)}:{inner.f_lineno}"
            site = self._sites[key] = locate(user), library, inner.f_code, user.f_code
        return site


def _short_path(frame: FrameType) -> str:
    """From the package's own folder on."""
    path = Path(frame.f_code.co_filename)
    depth = str(frame.f_globals.get("__name__")).count(".") + (2 if path.stem == "__init__" else 1)
    return "/".join(path.parts[-depth:])
