"""Puts what the chip would refuse into the call log, at the user's line, and warns once of each."""

import sys
import warnings

import torch

from npu_notebook.backends.limits import Outcome, policy
from npu_notebook.calllog.record import record
from npu_notebook.calllog.sites import user_frame
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.catalog.rules import Rule, Status
from npu_notebook.journal import Journal

REFUSED, UNVERIFIED = "refused", "unverified"
"""A row's `after`. Its `api` is the operator, `argument` is the finding's name, and `before` has the dtypes."""
DETOURS: dict[Outcome, tuple[str, Status, str]] = {
    "worked_around": ("workaround", "exact", "It ran on the chip as other operators, with the same values."),
    "in_float32": ("float32", "approximate", "It ran in single precision, because of --float32."),
    "on_host": ("host", "approximate", "It ran on the host."),
}
"""The `after`, the status and the note of a call that did not run as it is."""


class ChipLimitWarning(UserWarning):
    """The chip would refuse this call, or may do so."""


def log_findings(journal: Journal, emulated: bool) -> None:
    warned: set[tuple[str, str, str]] = set()

    def log(finding: Ruling, outcome: Outcome) -> None:
        status: Status = "approximate"
        if outcome in DETOURS:
            (after, status, _), note = DETOURS[outcome], note_on(finding, outcome)
        elif finding.effect == "refused":
            status, after, note = "unsupported", REFUSED, finding.note
        else:
            after, note = UNVERIFIED, finding.note
        record(Rule(finding.operator, "keep"), finding.name, finding.dtype, after, status, backward_step() + note)
        key = (finding.operator, finding.name, finding.dtype)
        if outcome in ("ran", "on_host") and key not in warned:
            warned.add(key)
            _warn_at_the_users_line(f"{finding.operator}: {note}{' (emulated)' if emulated else ''}")

    policy.listen(journal, log, ("refused", "unverified"))


def note_on(finding: Ruling, outcome: Outcome) -> str:
    """A call that has been helped needs no advice."""
    if outcome not in DETOURS:
        return finding.note
    return f"{DETOURS[outcome][2]} {finding.note}" if outcome == "on_host" else f"{finding.what} {DETOURS[outcome][2]}"


def backward_step() -> str:
    """Such as `In backward (MulBackward0). `, which names the forward operator; empty outside backward."""
    node = torch._C._current_autograd_node()
    return "" if node is None else f"In backward ({node.name()}). "


def _warn_at_the_users_line(message: str) -> None:
    frame = user_frame(sys._getframe()) or sys._getframe(1)
    warnings.warn_explicit(message, ChipLimitWarning, frame.f_code.co_filename, frame.f_lineno or 1)
