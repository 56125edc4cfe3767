"""One device as a card: its name, its memory and its properties."""

from typing import Any

from npu_notebook.catalog.chips import CUDA_ONLY_PROPERTIES
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, tag
from npu_notebook.ui.tables import Row

_SIZES = ("total_memory", "L2_cache_size")
_NOT_PROPERTIES = ("index", "used_memory", "peak_memory", "emulated")


def label(row: Row) -> str:
    return f"npu:{row['index']}  {row['name']}"


def card(row: Row) -> Html:
    used = row["used_memory"]
    cells = (
        tag("div", tag("span", name, class_="npu-quiet"), " ", tag("b" if row[name] is not None else "i", text))
        for name, text in properties(row)
    )
    return tag(
        "div",
        tag("div", parts.separated(tag("strong", label(row)), parts.muted(row_memory(row))), class_="npu-card-top"),
        None if used is None else memory_bar(used, row["total_memory"]),
        tag("div", cells, class_="npu-properties"),
        class_="npu-card",
    )


def memory_bar(used: int, total: int) -> Html:
    fraction = used / total if total else 0
    return parts.bar(max(fraction, 0.004 * bool(used)), "bad" if fraction > 0.9 else "info", f"{fraction:.1%} used")


def memory_text(used: int | None, total: int, peak: int | None) -> str:
    if used is None:
        return f"{parts.size(total)}, use not known"
    return f"{parts.size(used)} of {parts.size(total)} used" + (f", peak {parts.size(peak)}" if peak else "")


def row_memory(row: Row) -> str:
    return memory_text(row["used_memory"], row["total_memory"], row["peak_memory"])


def properties(row: Row) -> list[tuple[str, str]]:
    def text(name: str, value: Any) -> str:
        if value is None:
            return "not on Ascend" if name in CUDA_ONLY_PROPERTIES else "not reported"
        return parts.size(value) if name in _SIZES else str(value)

    return [(name, text(name, value)) for name, value in row.items() if name not in _NOT_PROPERTIES]
