"""Finds the values that lie inside one word of a command: in a dotted name, an expansion, an array or JSON."""

import re
from collections.abc import Iterator

from npu_notebook.porting.dataflow.steps import Comparison, Keys, Slot, Step
from npu_notebook.porting.parsing.syntax import Spot
from npu_notebook.porting.settings.values import variable

_KEY = r"""\[["']?(?P<value>cuda(?::\d+)?|nccl)["']?\]"""
_DOTTED_KEY = re.compile(r"\b(?P<name>\w{1,60})\.(?P<value>cuda)(?=(?:\.\w+)*[=}])")
_PATTERN = re.compile(r"\$\{(?P<name>\w+)[#%/]{1,2}\*?(?P<value>cuda|nccl)\b")
_TEST = re.compile(
    r"""\$\{?(?P<name>\w+)\}?"?[ \t]+(?:[=!]?=|=~)[ \t]+["'^(*]{0,4}(?:\w+\|){0,5}(?P<value>cuda|nccl)\b(?![/-])"""
)
_ITEM = re.compile(rf"\b(?P<name>\w{{1,60}}){_KEY}(?=[=}}])")
_ARRAY = re.compile(r"\b(?P<name>\w{1,60})=\([^()]{0,2000}\)")
_ARRAY_KEY = re.compile(f"{_KEY}=")
_LOOKUP = re.compile(r'(?P<name>\w{1,60})\["?(?P<value>\$\{?\w+)')
_JSON_PAIR = re.compile(r"""\b(?P<name>\w{1,60})\\?["'] ?: ?\\?["'](?P<value>cuda(?::\d+)?|nccl)(?=\\?["'])""")


def values_inside_words(spot: Spot, kind: str) -> Iterator[tuple[int, int, Step]]:
    """Where each one starts and ends, and where it goes. `kind` is that of the file."""
    text, stretch = spot.code.text, (spot.start, spot.end)
    for found in _DOTTED_KEY.finditer(text, *stretch) if kind != "toml" else ():  # ++amp.cuda=false, ${amp.cuda}
        yield *found.span("value"), _keys(found)
    if kind in ("toml", "json"):
        return
    for found in _PATTERN.finditer(text, *stretch):  # ${DEVICE#cuda:}
        yield *found.span("value"), Comparison(variable(found["name"]))
    for found in _TEST.finditer(text, *stretch):  # [[ $DEVICE =~ ^cuda ]]
        yield *found.span("value"), Comparison(variable(found["name"]))
    for found in _ITEM.finditer(text, *stretch):  # SIZES[cuda]=64
        yield *found.span("value"), _keys(found)
    for array in _ARRAY.finditer(text, *stretch):  # SIZES=([cuda]=64)
        for found in _ARRAY_KEY.finditer(text, *array.span()):
            yield *found.span("value"), _keys(array)
    for found in _LOOKUP.finditer(text, *stretch):  # ${SIZES[$DEVICE]}
        yield *found.span("value"), Comparison(_keys(found))
    for found in _JSON_PAIR.finditer(text, *stretch):  # --options '{"device": "cuda"}'
        yield *found.span("value"), Slot.given(found["name"])


def _keys(found: re.Match[str]) -> Keys:
    return Keys(Slot.field(found["name"]))
