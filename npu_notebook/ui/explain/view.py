"""An error's cause and fix: in full for `%npu_explain`, and as a hint under a traceback."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from npu_notebook.diagnostics.explain import to_frame
from npu_notebook.error_search import Explanation
from npu_notebook.ui.markup import Html, tag
from npu_notebook.ui.parts import badge, muted, notice, prose, separated
from npu_notebook.ui.view import View
from npu_notebook.ui.wrapping import breakable

if TYPE_CHECKING:
    import pandas

NOTHING = (
    "No known Ascend error was recognised. Run %npu_doctor, or `npu-notebook doctor`, to check the installation. "
    "On a chip, set ASCEND_LAUNCH_BLOCKING=1 and run again, so that the error appears at the line that caused it. "
    "Then give %npu_explain the whole log, not only its last line."
)


class ExplanationView(View):
    title = "Explanation"
    styles = ("styles/advice",)

    def __init__(self, findings: list[Explanation], *, emulated: bool = False, numbered: bool = True) -> None:
        self.findings = findings
        self.emulated = emulated
        self.numbered = numbered
        """Whether line numbers mean anything to the reader; those of a formatted exception do not."""

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return to_frame(self.findings)

    def body(self) -> Html:
        if not self.findings:
            return tag("p", prose(NOTHING), class_="npu-empty")
        first, *others = self.findings
        also = tag("details", tag("summary", muted(self._also())), map(self._card, others))
        return tag("div", self._card(first), also if others else None, class_="npu-advice")

    def body_text(self) -> str:
        if not self.findings:
            return NOTHING
        first, *others = map(self._paragraph, self.findings)
        return "\n\n".join([first, *([self._also() + ":"] if others else []), *others])

    def _also(self) -> str:
        return f"Also seen, less likely to be the root cause ({len(self.findings) - 1})"

    def _seen_at(self, finding: Explanation) -> str:
        return f"Line {finding.line:,}" if self.numbered else "Seen"

    def _card(self, finding: Explanation) -> Html:
        likeliest = finding is self.findings[0]
        lines = (
            ("Cause", separated(prose(finding.cause), badge(finding.rule))),
            ("Fix", prose(finding.fix)),
            (self._seen_at(finding), muted(tag("samp", breakable(finding.evidence)))),
        )
        grid = tag("div", ([tag("b", label), tag("div", text)] for label, text in lines), class_="npu-labelled")
        return notice(grid, tone="warn" if likeliest else "muted")

    def _paragraph(self, finding: Explanation) -> str:
        lines = (f"Cause: {finding.cause}", f"Fix: {finding.fix}", f"{self._seen_at(finding)}: {finding.evidence}")
        return "\n  ".join((finding.rule, *lines))


class HintView(View):
    styles = ("styles/advice",)

    def __init__(self, finding: Explanation, *, emulated: bool) -> None:
        self.finding = finding
        self.emulated = emulated

    def heading(self) -> Html:
        return Html()

    def body(self) -> Html:
        label = badge("emulated", "info") if self.emulated else None
        cause = tag("div", tag("b", "Hint: "), separated(label, prose(self.finding.cause)))
        return tag("div", notice(cause, tag("div", prose(self.finding.fix))), class_="npu-advice")

    def text(self) -> str:
        label = "Hint [emulated]" if self.emulated else "Hint"
        return f"{label}: {self.finding.cause}\n{self.finding.fix}"
