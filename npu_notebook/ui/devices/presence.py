"""Finds out whether any browser still shows a widget."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import ipywidgets

SECONDS_TO_ANSWER = 1.0


class Presence(ipywidgets.Box):
    """An invisible widget that calls `shown` when a browser draws it, and `gone` when none shows it any more.

    A browser counts a widget's views in `_view_count`, but a reloaded page never takes its own view off. So the count
    only tells when to ask. The question is a new child, which only a page that still shows this widget draws.
    """

    def __init__(self, shown: Callable[[], None], gone: Callable[[], None]) -> None:
        self._shown, self._gone = shown, gone
        self.is_copy = False
        """Whether the page was loaded again or the cell came back, so that the output is now a copy of the first."""
        super().__init__(layout={"display": "none"})
        self._add_question()

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        """A page that has just loaded asks for the whole state. Its copy of the notebook may lack this output."""
        if key is None and self.children:
            with contextlib.suppress(RuntimeError):  # with no event loop, the caller is not a page
                asyncio.get_running_loop().call_soon(self._ask)
                self.is_copy = True
        return super().get_state(key, drop_defaults)

    def _add_question(self) -> ipywidgets.Box:
        question = ipywidgets.Box(layout=self.layout, _view_count=0)
        question.observe(self._count_changed, "_view_count")
        self.children = (question,)
        return question

    def _count_changed(self, change: Any) -> None:
        is_newest = change["owner"] in self.children
        if change["new"] > change["old"]:
            self._shown()
            if not is_newest:  # a page that was still loading has missed the newest question
                self._ask()
        elif is_newest:
            self._ask()

    def _ask(self) -> None:
        question = self._add_question()

        def decide() -> None:
            if question in self.children and not question._view_count:
                self.is_copy = True
                self._gone()

        # The kernel's own loop waits for a running cell, as the browser's answer does. A thread's timer would not.
        asyncio.get_running_loop().call_later(SECONDS_TO_ANSWER, decide)
