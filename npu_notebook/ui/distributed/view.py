"""What each rank of a cell printed and returned."""

from __future__ import annotations

import functools
from collections import Counter
from typing import TYPE_CHECKING, Any

from npu_notebook.redaction import redacted_start
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.tables import shorten
from npu_notebook.ui.view import View, is_emulated

if TYPE_CHECKING:
    import pandas

    from npu_notebook.launch.ranks import Rank

_TONES: dict[str, parts.Tone] = {"running": "info", "finished": "good", "failed": "bad", "died": "bad"}
_VALUE_CHARACTERS = 2_000
_NOTHING = "No rank printed or returned anything. To see a result, print it or make it the last line of the cell."


class RanksView(View):
    """`values` holds each rank's value of the cell."""

    title = "Ranks"
    styles = ("devices/style",)

    def __init__(self, ranks: list[Rank], culprit: Rank | None = None, streamed: bool = False) -> None:
        self.ranks = ranks
        self.values: list[Any] = [rank.value for rank in ranks]
        self.emulated = is_emulated()
        self._ordered = sorted(ranks, key=lambda rank: rank is not culprit)
        self._culprit = culprit
        self._streamed = streamed
        """Whether the output has already been printed."""

    @functools.cached_property
    def frame(self) -> pandas.DataFrame:
        import pandas

        columns = ("rank", "status", "output", "value", "error")
        return pandas.DataFrame([{name: getattr(rank, name) for name in columns} for rank in self.ranks])

    def summary_text(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in Counter(r.status for r in self.ranks).items())

    def body(self) -> Html:
        def card(rank: Rank) -> Html:
            status = parts.badge(rank.status, _TONES.get(rank.status, "muted"))
            top = tag("div", parts.separated(tag("strong", f"rank {rank.rank}"), status), class_="npu-card-top")
            problem = parts.notice(tag("pre", text), tone="bad") if (text := self._problem(rank)) else None
            texts = (tag("pre", text) for text in (rank.output.rstrip(), _value(rank)) if text)
            return tag("div", parts.BLANK_LINE, top, problem, texts, class_="npu-card")

        return join(map(card, self._ordered), tag("p", _NOTHING, class_="npu-empty") if self._is_empty() else None)

    def body_text(self) -> str:
        lines = []
        for rank in self._ordered:
            texts = filter(None, (self._problem(rank), "" if self._streamed else rank.output.rstrip(), _value(rank)))
            lines += [
                f"rank {rank.rank}: {rank.status}",
                *(f"  {line}" for text in texts for line in text.splitlines()),
            ]
        if self._is_empty():
            lines.append(_NOTHING)
        return "\n".join(lines)

    def _is_empty(self) -> bool:
        return all(
            rank.status == "finished" and rank.value is None and not (rank.output.strip() or rank.error)
            for rank in self.ranks
        )

    def _problem(self, rank: Rank) -> str:
        return (rank.traceback.rstrip() if rank is self._culprit else "") or rank.error


def _value(rank: Rank) -> str:
    return (
        ""
        if rank.value is None
        else "→ " + shorten(redacted_start(repr(rank.value), _VALUE_CHARACTERS + 1), _VALUE_CHARACTERS)
    )
