"""The files of `--report`: a page, Markdown for a pull request, JSON or CSV."""

import copy
import os
import re
from pathlib import Path

from npu_notebook.errors import InputError
from npu_notebook.ui import formats, parts
from npu_notebook.ui.check.view import CheckView, about, label, names
from npu_notebook.ui.markup import printable


def format_of(path: str) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (*formats.SUFFIXES, ".md"):
        raise InputError(f"Cannot tell the format from the name {path!r}. It must end in .html, .md, .json or .csv.")
    if suffix != ".md":
        return formats.format_of(path)
    if not os.path.isdir(folder := Path(path).expanduser().parent):
        raise InputError(f"Cannot write {path}: there is no folder {folder}. Create it, or choose another path.")
    return "markdown"


def save(view: CheckView, path: str | os.PathLike[str]) -> Path:
    form = format_of(os.fspath(path))
    if form == "markdown":
        return formats.save_text(markdown(view), path)
    return formats.save_text(view.result.to_json(), path) if form == "json" else formats.save(view, path)


def markdown(view: CheckView) -> str:
    view, result = copy.copy(view), view.result
    view.max_rows = None
    labels = [word for word, on in (("emulated", result.emulated), ("shapes only", result.shapes_only)) if on]
    marks = f" ({', '.join(labels)})" if labels else ""
    lines = [f"## Ascend check: {view.word}{marks}", "", f"{_code(result.program)}: {view.conclusion}", ""]
    lines += [_text(view.figures), ""]
    for finding in result.findings:
        where = f" at {_code(place)}" if (place := parts.place(*finding.place)) else ""
        lines.append(f"- **{finding.severity}**{where} ({about(finding)}): {_text(finding.what)}")
        if finding.source:
            lines.append(f"  - {_code(finding.source)}")
        if finding.fix:
            lines.append(f"  - {label(finding)} {_text(finding.fix)}")
        if finding.also:
            lines.append(f"  - Also at {_code(', '.join(names(finding.also)))}")
    for sentence, items in view.spared:
        lines += ["", f"{sentence} {_code(items)}"]
    lines += ["", "### Not checked", ""]
    for entry in result.unchecked:
        items = f" {_code(listed)}" if (listed := view.items_of(entry)) else ""
        lines.append(f"- **{entry.name}**: {_text(entry.what)}{items}")
    return "\n".join(lines) + "\n"


def _code(text: str) -> str:
    """Its fence is longer than any run of backticks inside."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    text = " ".join(printable(text).split("\n"))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def _text(text: str) -> str:
    """Prose with code between backticks. A word that could be markup, a link or a mention becomes code too."""
    pieces = re.split(r"`([^`]+)`", text)
    risky = re.compile(r"\S*(?:[\\`*_\[\]<>&~|$@#]|://|www\.)\S*")
    marked = [
        _code(piece) if index % 2 else risky.sub(lambda word: _code(word[0]), printable(piece))
        for index, piece in enumerate(pieces)
    ]
    # Two fences that touched would be read as one.
    return " ".join("".join(f" {piece}" if piece.startswith("`") else piece for piece in marked).split())
