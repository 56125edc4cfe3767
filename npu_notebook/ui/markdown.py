"""Text from a program, as Markdown that stays text."""

import re

from npu_notebook.ui.markup import printable


def code(text: str) -> str:
    """Its fence is longer than any run of backticks inside."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    text = " ".join(printable(text).split("\n"))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def prose(text: str) -> str:
    """Prose with code between backticks. A word that could be markup, a link or a mention becomes code too."""
    pieces = re.split(r"`([^`]+)`", text)
    risky = re.compile(r"\S*(?:[\\`*_\[\]<>&~|$@#]|://|www\.)\S*")
    marked = [
        code(piece) if index % 2 else risky.sub(lambda word: code(word[0]), printable(piece))
        for index, piece in enumerate(pieces)
    ]
    # Two fences that touched would be read as one.
    return " ".join("".join(f" {piece}" if piece.startswith("`") else piece for piece in marked).split())
