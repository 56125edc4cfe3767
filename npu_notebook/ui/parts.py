"""The small pieces that views share: badges, counts, notices, sizes and places."""

import difflib
import itertools
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

from npu_notebook.ui.markup import Html, join, tag
from npu_notebook.ui.wrapping import Breakable, breakable

Tone = Literal["good", "warn", "bad", "info", "muted"]

TONES: dict[str, Tone] = {
    **dict.fromkeys(("exact", "ok", "pass", "npu"), "good"),
    **dict.fromkeys(("approximate", "warn", "sync", "split"), "warn"),
    **dict.fromkeys(("unsupported", "fail", "no_kernel", "cpu_fallback"), "bad"),
    "transfer": "info",
}
"""The colour of each status word. Any other word is muted."""

LEFT = "text-align:left"
"""Jupyter aligns table cells to the right, which hides indentation. An untrusted notebook keeps this inline style."""

BLANK_LINE = tag("br", class_="npu-plain")
"""It shows only where the stylesheet was stripped."""

_LONGEST_PLACE = 32

NO_OPERATOR = (
    "No operator ran on the NPU. Check that the transfer or the emulator is on, "
    "and that the model and its inputs were moved to the device. %npu_tensors shows where they are."
)


def badge(word: Any, tone: Tone | None = None, title: str | None = None) -> Html:
    """A status as colour and word, so that it also reads without colour."""
    return tag("span", word, class_=f"npu-badge npu-{tone or TONES.get(word, 'muted')}", title=title)


def counts(numbers: Mapping[str, int]) -> Html:
    """A badge such as `3 exact` for each word whose number is not zero."""
    return separated(*(badge(f"{number:,} {word}", TONES.get(word)) for word, number in numbers.items() if number))


def separated(*labels: str | None) -> Html:
    """The stylesheet hides the dots between them, so these show only where it was stripped."""
    dot = join(tag("span", " ·", class_="npu-plain"), " ")
    return Html(dot.join(join(label) for label in labels if label))


def section(title: str) -> Html:
    return tag("div", BLANK_LINE, tag("strong", title), class_="npu-section")


def code(text: str) -> Html:
    return tag("code", breakable(text))


def prose(text: str) -> Html:
    """The text, with what stands between backticks as code."""
    return join(code(part) if index % 2 else part for index, part in enumerate(text.split("`")))


def source_line(*children: Any) -> Html:
    return tag("pre", *children, style=LEFT)


def notice(*children: Any, tone: Tone = "info") -> Html:
    return tag("div", *children, class_=f"npu-notice npu-{tone}")


def muted(*children: Any) -> Html:
    return tag("span", *children, class_="npu-quiet")


def bar(fraction: float, tone: Tone = "info", title: str | None = None) -> Html:
    filled = tag("span", style=f"width:{min(max(fraction, 0), 1):.1%}")
    return tag("span", filled, class_=f"npu-bar npu-{tone}", title=title)


def change(before: str, after: str) -> Html:
    """`before → after`, with the words that differ marked."""
    if before == after or not (before and after):
        return code(change_text(before, after))
    old, new = marked(before, after)
    return tag("code", old, muted(" → "), new)


def change_text(before: str, after: str) -> str:
    return before if before == after or not after else f"{before} → {after}".strip()


def marked(before: str, after: str) -> tuple[Html, Html]:
    old, new = (re.findall(r"[^\W\d_]+|\d+|.", text, re.DOTALL) for text in (before, after))
    opcodes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return (
        _highlighted(old, [(kind, i, j) for kind, i, j, _, _ in opcodes], "npu-old"),
        _highlighted(new, [(kind, k, m) for kind, _, _, k, m in opcodes], "npu-new"),
    )


def _highlighted(words: list[str], stretches: list[tuple[Any, int, int]], style: str) -> Html:
    text, offsets = Breakable("".join(words)), [0, *itertools.accumulate(map(len, words))]
    pieces = ((kind, text[offsets[start] : offsets[stop]]) for kind, start, stop in stretches if start < stop)
    return join(piece if kind == "equal" else tag("mark", piece, class_=style) for kind, piece in pieces)


def plural(number: int, noun: str, nouns: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else nouns or noun + 's'}"


def size(number: float) -> str:
    """Bytes in the binary units that npu-smi and torch use."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(number) < 1024 or unit == "TiB":
            break
        number /= 1024
    return f"{number:,.0f} {unit}" if number == int(number) else f"{number:,.1f} {unit}"


def brief_place(text: str) -> Html:
    """A long place without its first folders. The tooltip has all of it."""
    end = text
    while len(end) > _LONGEST_PLACE and "/" in end:
        end = end.partition("/")[2]
    return breakable(text) if end == text else tag("span", breakable(f"…/{end}"), title=text)


def short_path(path: str) -> str:
    """Relative to the working folder where the file is inside it."""
    if re.search(r"/ipykernel_[0-9]+/[0-9]+\.py$", path):  # such as one of a notebook that %run ran
        return "a nested cell"
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:  # the working folder was deleted
        return path


def place(cell: int | None, file: str | None, line: int | None) -> str:
    """`cell 3, line 2`, `train.py:12` or `demo.ipynb, cell 3, line 2`."""
    if file and cell is None:
        return f"{short_path(file)}:{line}" if line else short_path(file)
    parts = (short_path(file or ""), "" if cell is None else f"cell {cell}", f"line {line}" if line else "")
    return ", ".join(filter(None, parts))
