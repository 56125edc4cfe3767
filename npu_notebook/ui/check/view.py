"""The verdict, the findings with their fixes, and what was not checked."""

from __future__ import annotations

import copy
import functools
import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from npu_notebook.checking.result import CheckResult, Finding, Unchecked
from npu_notebook.places import Place
from npu_notebook.ui import markdown, parts
from npu_notebook.ui.markup import Html, tag
from npu_notebook.ui.parts import prose
from npu_notebook.ui.view import View
from npu_notebook.ui.wrapping import breakable

if TYPE_CHECKING:
    import pandas

_TONES: dict[str, parts.Tone] = {
    "ready": "good",
    "slow": "warn",
    "incomplete": "warn",
    "blocked": "bad",
    "blocker": "bad",
    "note": "muted",
}
_VERDICTS = {
    "ready": "Nothing that ran is known to fail or to be slow on the chip.",
    "slow": "It runs, but some slow operators run repeatedly.",
    "incomplete": "There is not enough evidence for a verdict.",
    "blocked": "It needs changes before it can run on Ascend.",
}
_RESULTS = {
    "same": "Its results are the same as the reference's.",
    "differ": "Its results differ from the reference's.",
    "not compared": "Its results were not compared.",
}
_PORTS = {
    "same": "A ported copy ran the same operators on the NPU, with no transfer.",
    "differs": "The transfer must stay on: a ported copy behaved differently.",
    "not run": "The port was not tried.",
}
_NAMED = 6


class CheckView(View):
    title = "Check"
    styles = ("styles/advice", "check/style")

    def __init__(self, result: CheckResult, earlier: Sequence[Finding] | None = None) -> None:
        """`earlier` has the findings of the last check of this program."""
        self.result, self.verdict, self.earlier = result, result.verdict, earlier
        self.emulated, self.shapes_only = result.emulated, result.shapes_only
        self.max_rows: int | None = 20

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        return self.result.frame

    @property
    def word(self) -> str:
        keep_on = self.result.needs_transfer and self.verdict in ("ready", "slow")
        return f"{self.verdict}, with the transfer on" if keep_on else self.verdict

    @property
    def uncalled(self) -> str:
        count = sum(len(entry.places) for entry in self.result.unchecked if entry.name == "functions")
        return f"{parts.plural(count, 'function')} with device code did not run" if count else ""

    @property
    def conclusion(self) -> str:
        return f"{_VERDICTS[self.verdict]} {_RESULTS[self.result.results]} {_PORTS[self.result.port]}"

    @property
    def figures(self) -> str:
        result = self.result
        counts = Counter(finding.severity for finding in result.findings)
        found = [parts.plural(count, "slow line" if word == "slow" else word) for word, count in counts.items()]
        seen = [parts.plural(result.operators, "operator call"), parts.plural(result.steps, "step")]
        if result.capacity:
            seen.append(f"a peak of {parts.size(result.peak)} of {parts.size(result.capacity)}")
        text = f"{', '.join(found) or 'No finding'}. On {result.chip or 'the chip'}: {', '.join(seen)}."
        if result.largest is None:
            return text
        answer = f"The largest value that fits is {result.largest:,}" if result.largest else "No value fits"
        return f"{text} {answer}, with a tenth of the memory left for what is not counted."

    def is_new(self, finding: Finding) -> bool:
        return self.earlier is not None and _cause(finding) not in map(_cause, self.earlier)

    @property
    def since(self) -> list[str]:
        """A headline, and the findings that are gone. A run that ended early may not have come to their lines."""
        if self.earlier is None:
            return []
        now = set(map(_cause, self.result.findings))
        gone = [each for each in self.earlier if _cause(each) not in now]
        is_whole = not self.gaps and all(
            (each.severity, each.topic) != ("blocker", "run") for each in self.result.findings
        )
        word, new = "fixed" if is_whole else "not seen this time", sum(map(self.is_new, self.result.findings))
        lines = (f"{word.capitalize()}: {each.source or each.what}" for each in gone[:_NAMED])
        return [f"Since the last check: {len(gone)} {word}, {new} new.", *lines]

    @property
    def gaps(self) -> list[Unchecked]:
        """Why there is no verdict."""
        return [entry for entry in self.result.unchecked if entry.needed]

    @property
    def limits(self) -> list[Unchecked]:
        return [entry for entry in self.result.unchecked if not entry.needed]

    @property
    def spared(self) -> list[tuple[str, str]]:
        """What was written, and what a real run would have done: each a sentence, and the names that it is about."""
        effects = (
            (
                "The port that was tested, and ascend_env.sh with settings for speed, are in:",
                tuple(filter(None, [self.result.written_to])),
            ),
            ("Your files are unchanged. A real run would replace or remove:", self.result.changed),
            ("Nothing was uploaded. A real run would change these repositories:", self.result.uploads),
        )
        return [(sentence, self.listed(items)) for sentence, items in effects if items]

    def listed(self, items: Sequence[str]) -> str:
        """On a screen, the first few. A report has them all."""
        shown = items if self.max_rows is None else items[:_NAMED]
        return ", ".join(shown) + (f" and {len(items) - len(shown):,} more" if len(shown) < len(items) else "")

    def items_of(self, entry: Unchecked) -> str:
        return self.listed([*names(entry.places), *(name.removeprefix("aten::") for name in entry.operators)])

    def saved(self, form: str) -> str | None:
        if form == "markdown":
            return _as_markdown(self)
        return self.result.to_json() if form == "json" else None

    def summary(self) -> Html:
        uncalled = [parts.muted(self.uncalled)] if self.uncalled else []
        return parts.separated(parts.badge(self.word, _TONES[self.verdict]), parts.code(self.result.program), *uncalled)

    def summary_text(self) -> str:
        return ", ".join(filter(None, (f"{self.word} ({self.result.program})", self.uncalled)))

    def body(self) -> Html:
        output = tag("details", tag("summary", "The end of the output"), tag("pre", self.result.output))
        spared = (tag("p", sentence, " ", parts.muted(breakable(items))) for sentence, items in self.spared)
        return tag(
            "div",
            parts.notice(self.conclusion, tag("div", parts.muted(self.figures)), tone=_TONES[self.verdict]),
            tag("div", self.since[0], (tag("div", parts.muted(breakable(line))) for line in self.since[1:]))
            if self.since
            else None,
            self._entries(self.gaps) if self.gaps else None,
            map(self._card, self.result.findings[: self.max_rows]),
            tag("p", rest, class_="npu-quiet") if (rest := self._rest()) else None,
            output if self.result.output else None,
            spared,
            parts.section("Not checked"),
            self._entries(self.limits),
            class_="npu-advice npu-check",
        )

    def _entries(self, entries: list[Unchecked]) -> Html:
        rows = (
            [tag("b", entry.name), tag("div", prose(entry.what), " ", parts.muted(breakable(self.items_of(entry))))]
            for entry in entries
        )
        return tag("div", rows, class_="npu-labelled")

    def _entry_text(self, entry: Unchecked) -> str:
        return _wrapped(f"{entry.name}: {entry.what} {self.items_of(entry)}", "  ")

    def body_text(self) -> str:
        blocks = [f"{_wrapped(self.conclusion, '')}\n{_wrapped(self.figures, '')}"]
        blocks += ["\n  ".join(self.since), *map(self._entry_text, self.gaps)]
        blocks += [*map(self._paragraph, self.result.findings[: self.max_rows]), self._rest()]
        if self.result.output:
            blocks.append(f"The end of the output:\n{textwrap.indent(self.result.output, '  ')}")
        blocks += [_wrapped(f"{sentence} {items}", "") for sentence, items in self.spared]
        blocks.append("\n".join(["Not checked:", *map(self._entry_text, self.limits)]))
        return "\n\n".join(filter(None, blocks))

    def _rest(self) -> str:
        more = len(self.result.findings[self.max_rows :]) if self.max_rows else 0
        return f"… and {parts.plural(more, 'more finding')}, all in .frame and in --report" if more else ""

    def _card(self, finding: Finding) -> Html:
        head = (
            parts.badge(finding.severity, _TONES[finding.severity]),
            tag("b", breakable(parts.place(*finding.place))),
            parts.muted(about(finding)),
            *[parts.badge("new", "info")] * self.is_new(finding),
        )
        return tag(
            "div",
            tag("div", parts.BLANK_LINE, parts.separated(*head), class_="npu-finding-head"),
            tag("samp", breakable(finding.source)) if finding.source else None,
            tag("div", prose(finding.what)),
            tag("div", tag("b", label(finding), " "), prose(finding.fix)) if finding.fix else None,
            tag("div", f"Also at {self.listed(names(finding.also))}", class_="npu-quiet") if finding.also else None,
            class_="npu-finding",
        )

    def _paragraph(self, finding: Finding) -> str:
        head = "  ".join(filter(None, (finding.severity, parts.place(*finding.place), f"({about(finding)})")))
        head += "  new" * self.is_new(finding)
        also = finding.also and f"Also at {self.listed(names(finding.also))}"
        texts = (finding.source, finding.what, finding.fix and f"{label(finding)} {finding.fix}", also)
        return "\n".join([head, *(_wrapped(text, "  ") for text in texts if text)])


def _cause(finding: Finding) -> tuple[str, ...]:
    """Lines move, cells get new numbers, and figures change."""
    return finding.severity, finding.topic, finding.source, re.sub(r"[0-9.,]+", "", finding.what.partition(". ")[0])


def names(places: Sequence[Place]) -> list[str]:
    return [parts.place(*place) for place in places]


def label(finding: Finding) -> str:
    """A note need not be fixed."""
    return "Advice:" if finding.severity == "note" else "Fix:"


def about(finding: Finding) -> str:
    return finding.topic if finding.count == 1 else f"{finding.topic}, {finding.count:,} times"


def _wrapped(text: str, indent: str) -> str:
    width = shutil.get_terminal_size((120, 24)).columns
    margins = {"initial_indent": indent, "subsequent_indent": indent * 2}
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False, **margins)  # type: ignore[arg-type]


def _as_markdown(view: CheckView) -> str:
    view, result = copy.copy(view), view.result
    view.max_rows = None
    labels = [word for word, on in (("emulated", result.emulated), ("shapes only", result.shapes_only)) if on]
    marks = f" ({', '.join(labels)})" if labels else ""
    marks += f", {view.uncalled}" if view.uncalled else ""
    lines = [f"## Ascend check: {view.word}{marks}", "", f"{markdown.code(result.program)}: {view.conclusion}", ""]
    lines += [markdown.prose(view.figures), ""]
    for finding in result.findings:
        where = f" at {markdown.code(place)}" if (place := parts.place(*finding.place)) else ""
        lines.append(f"- **{finding.severity}**{where} ({about(finding)}): {markdown.prose(finding.what)}")
        if finding.source:
            lines.append(f"  - {markdown.code(finding.source)}")
        if finding.fix:
            lines.append(f"  - {label(finding)} {markdown.prose(finding.fix)}")
        if finding.also:
            lines.append(f"  - Also at {markdown.code(', '.join(names(finding.also)))}")
    for sentence, items in view.spared:
        lines += ["", f"{sentence} {markdown.code(items)}"]
    lines += ["", "### Not checked", ""]
    for entry in result.unchecked:
        items = f" {markdown.code(listed)}" if (listed := view.items_of(entry)) else ""
        lines.append(f"- **{entry.name}**: {markdown.prose(entry.what)}{items}")
    return "\n".join(lines) + "\n"
