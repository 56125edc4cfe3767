"""Source code with notes beside its lines."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from npu_notebook.redaction import redact
from npu_notebook.ui.markup import Html, join, printable, tag
from npu_notebook.ui.parts import LEFT, Tone, source_line
from npu_notebook.ui.wrapping import Breakable

Lines = Iterable[tuple[int, str]]

MAX_LINE_CHARACTERS = 300
_WHOLE_UP_TO = 40
_CONTEXT = 2
_TONES_BY_URGENCY = ("bad", "warn", "info", "good", "muted")


@dataclass(frozen=True)
class Note:
    text: str
    tone: Tone = "info"
    html: Html | None = None
    """Shown in place of `text` where there is HTML."""


def numbered(source: str) -> list[tuple[int, str]]:
    return list(enumerate(redact(source).rstrip("\n").split("\n"), 1))


def source_html(lines: Lines, notes: Mapping[int, Sequence[Note]]) -> Html:
    """A view that shows this lists `styles/source` in its `styles`."""

    def row(number: int | None, code: str) -> Html:
        beside = notes.get(number, ()) if number else ()
        tone = min((note.tone for note in beside), key=_TONES_BY_URGENCY.index, default=None)
        texts = (tag("div", note.html or note.text) for note in beside if note.text)
        return tag(
            "tr",
            tag("td", number or "⋮", class_="npu-line"),
            tag("td", source_line(_coloured(code))),
            tag("td", texts, class_="npu-notes", style=LEFT),
            class_=tone and f"npu-{tone}",
        )

    table = tag("table", tag("tbody", (row(*line) for line in _folded(lines, notes))), class_="npu-source")
    return tag("div", table, class_="npu-scroll")


def source_text(lines: Lines, notes: Mapping[int, Sequence[Note]]) -> str:
    text = []
    for number, code in _folded(lines, notes):
        text.append(f"{number or '⋮':>4} │ {printable(code)}".rstrip())
        text += [f"     │   ↳ {printable(note.text)}" for note in notes.get(number or 0, ()) if note.text]
    return "\n".join(text)


def _folded(lines: Lines, notes: Mapping[int, Sequence[Note]]) -> list[tuple[int | None, str]]:
    """In a long source, each stretch far from any note becomes one line with no number."""
    lines = list(lines)
    near = {number + offset for number in notes for offset in range(-_CONTEXT, _CONTEXT + 1)}
    kept: list[tuple[int | None, str]] = []
    for number, code in lines:
        if len(lines) <= _WHOLE_UP_TO or number in near:
            kept.append((number, code if len(code) <= MAX_LINE_CHARACTERS else code[:MAX_LINE_CHARACTERS] + "…"))
        elif not kept or kept[-1][0]:
            kept.append((None, ""))
    return kept


def _coloured(code: str) -> Html:
    from pygments.lexers.python import PythonLexer
    from pygments.token import Comment, Keyword, Number, Operator, String

    names = {Comment: "comment", Keyword: "keyword", Operator.Word: "keyword", Number: "numeral", String: "string"}
    line, pieces = Breakable(code), []
    for start, token, word in PythonLexer().get_tokens_unprocessed(code):
        text = line[start : start + len(word)]
        name = next((name for kind, name in names.items() if token in kind), None)
        pieces.append(tag("span", text, class_=f"npu-{name}") if name else text)
    return join(pieces)
