"""A profile's rows: one for each operator and placement at each line of the user's, and of a library's."""

import sys
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from npu_notebook.backends.limits import Outcome
from npu_notebook.backends.limits.checker import computes
from npu_notebook.calllog.findings import RAN_ON_HOST, backward_step
from npu_notebook.calllog.sites import OUR_FOLDER, locate, package_of, user_frame
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.diagnostics.profile.result import Row
from npu_notebook.places import Site

# Their lines say nothing that the operator's name does not.
_PLUMBING = frozenset({"torch", "torch_npu", *sys.stdlib_module_names})


class Rows:
    def __init__(self, recorded: list[Row]) -> None:
        self._recorded = recorded
        self._rows: dict[tuple[Any, ...], Row] = {}
        self._sites: dict[tuple[int, ...], tuple[Site, str, CodeType, CodeType]] = {}
        self._is_library: dict[str, bool] = {}

    def clear(self) -> None:
        self._rows.clear()
        self._recorded.clear()

    def count(self, op: str, placement: str, note: str = "", seconds: float = 0.0, size: int = 0) -> Row:
        site, library, code, _ = self._site(sys._getframe(1))
        key = (site, library, op, placement, note)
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
        return row

    def count_finding(self, finding: Ruling, outcome: Outcome) -> None:
        if outcome == "on_host":
            row = self.count(finding.operator, "cpu_fallback", f"{RAN_ON_HOST} {finding.note}")
        else:
            row = self.count(
                finding.operator, "cpu_fallback" if finding.effect == "host" else finding.effect, finding.note
            )
        row.finding = finding

    def here(self) -> object:
        """The same object for all the operators of one call in the user's code."""
        return self._site(sys._getframe(1))

    def _site(self, caller: FrameType) -> tuple[Site, str, CodeType, CodeType]:
        """It holds both code objects, so that their ids stay their own."""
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
