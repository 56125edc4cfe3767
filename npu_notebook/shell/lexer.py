"""Splits shell text into commands and words. It never fails, since it also gets Dockerfiles, Makefiles and YAML."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

Word = re.Match[str]
"""As it is written, with its quotes."""

# A single quote does not reach past its line, since prose has apostrophes. A comma after a quote parts a JSON list.
_TOKEN = re.compile(
    r"""\#[^\r\n]*|\\\r?\n|(?P<end>[\r\n;&|()`])
    |(?P<word>(?:"(?:\\.|[^"\\])*"|'[^'\n]*'|\$\(\w+\)|\$\{[^{}\n]*\}|\\[^\r\n]|(?<!["']),|[^\s;&|()`,\\\ufeff])+)""",
    re.VERBOSE | re.DOTALL,
)
_REDIRECTION = re.compile(r"[0-9]?[<>]")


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
        """The words from that position on, up to a redirection."""
        words = self.words[first:]
        return words[: next((n for n, word in enumerate(words) if _REDIRECTION.match(word[0])), len(words))]


def commands(text: str, start: int = 0, end: int | None = None) -> Iterator[Command]:
    """The items of an array, as in `SIZES=(1 2)`, come as a second command that starts with `SIZES=` too."""
    words: list[Word] = []
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        if token["word"]:
            words.append(token)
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
    return word[0].strip("\"'[]").lstrip("!%@").rpartition("/")[2]


def is_quoted_text(word: Word) -> bool:
    """Whether it is several words in quotes, which may be a command."""
    return len(word[0]) > 2 and word[0][0] == word[0][-1] and word[0][0] in "\"'" and " " in word[0]
