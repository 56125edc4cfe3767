"""Splits shell text into commands and words. It never fails, since it also gets Dockerfiles, Makefiles and YAML."""

import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

Word = re.Match[str]
"""As it is written, with its quotes."""

PREFIXES = "!%@-"
"""What IPython and make allow before a program's name."""

_SUBSTITUTION = r"\$\((?:[^()\n]|\([^()\n]*\))*\)"
# A single quote does not reach past its line, since prose has apostrophes. A comma after a quote parts a JSON list.
_TOKEN = re.compile(
    rf"""\#[^\r\n]*|\\\r?\n|(?P<end>[\r\n;&|()`])
    |(?P<word>(?:[0-9]?[<>]+&?)?
        (?:"(?:\\.|[^"\\])*"|'[^'\n]*'|{_SUBSTITUTION}|\$\{{[^{{}}\n]*\}}|\{{[\w.]+\([^{{}}\s]*\}}|\\[^\r\n]|(?<!["']),
        |[^\s;&|()`,<>\\\ufeff])+|[0-9]?[<>]+)""",
    re.VERBOSE | re.DOTALL,
)
_INNER = re.compile(rf"'[^'\n]*'|({_SUBSTITUTION})")
_REDIRECTION = re.compile(r"[0-9]?[<>]+")
_QUOTED = re.compile(r"""(?:\w+=|\[)?(["'])(.* .*)\1\]?""", re.DOTALL)


@dataclass(frozen=True)
class Command:
    words: list[Word]
    ending: str
    """The character that ends it, such as `|`. It is empty at the end of the text."""

    @property
    def line(self) -> str:
        """All the lines that it stands in."""
        text, start, end = self.words[0].string, self.words[0].start(), self.words[-1].end()
        return text[text.rfind("\n", 0, start) + 1 : end] + text[end : end + 1000].partition("\n")[0]

    def arguments(self, first: int) -> list[Word]:
        """The words from that position on, without redirections."""
        pairs = itertools.pairwise(self.words[first - 1 :])
        return [word for last, word in pairs if not (_REDIRECTION.match(word[0]) or _REDIRECTION.fullmatch(last[0]))]


def commands(text: str, start: int = 0, end: int | None = None) -> Iterator[Command]:
    """The items of an array, as in `SIZES=(1 2)`, come as a second command that starts with `SIZES=` too."""
    words: list[Word] = []
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        if token["word"]:
            words.append(token)
            for inner in _INNER.finditer(text, *token.span()) if "$(" in token[0] else ():
                if inner[1]:
                    yield from commands(text, inner.start() + 2, inner.end() - 1)
        elif token["end"] and words:
            yield Command(words, token[0])
            opens_array = token[0] == "(" and words[-1][0].endswith("=")
            words = words[-1:] if opens_array else []
    if words:
        yield Command(words, "")


def value_of(word: Word) -> str:
    """Without its quotes. Raises ValueError if one is not closed."""
    return "".join(shlex.split(word[0]))


def name_of(word: Word) -> str:
    """Of a program: `pip`, for `!pip` and for `"/my env/bin/pip"`."""
    return word[0].strip("\"'[]").lstrip(PREFIXES).rpartition("/")[2]


def quoted_text(word: Word) -> tuple[int, int] | None:
    """The span of several words in quotes, which may be a command."""
    found = _QUOTED.fullmatch(word.string, *word.span())
    return found.span(2) if found else None
