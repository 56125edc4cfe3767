"""Lets a long name or path wrap between its parts. A browser alone would break it anywhere, or not at all."""

import itertools
import re

from npu_notebook.ui.markup import Html, join

_LONG_NAME = re.compile(r"\S{13,}")
# A part ends after punctuation (a number's point is none), before a capital in CamelCase, or at 16 characters.
_PART = re.compile(r".{2,15}?(?:[_/\\,=(\[](?![_/)\]])|\.(?=\D)|::|[a-z](?=[A-Z][a-z]))|.{1,16}")


class Breakable:
    """A text that can be sliced into HTML, for a name whose pieces get different colours."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.breaks = [
            part.start()
            for name in _LONG_NAME.finditer(text)
            for part in _PART.finditer(text, *name.span())
            if part.start() > name.start()
        ]

    def __getitem__(self, span: slice) -> Html:
        start, stop, _ = span.indices(len(self.text))
        edges = [start, *(offset for offset in self.breaks if start <= offset < stop), stop]
        return Html("<wbr>".join(join(self.text[left:right]) for left, right in itertools.pairwise(edges)))


def breakable(text: str) -> Html:
    return Breakable(text)[:]
