"""The devices' properties and memory. Looking never initialises the NPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from npu_notebook.backend import Backend
from npu_notebook.backends.choose import preview
from npu_notebook.catalog.chips import CUDA_ONLY_PROPERTIES

if TYPE_CHECKING:
    import pandas

_FIGURES = ("total_memory", "cube_core_num", "vector_core_num", "multi_processor_count", "L2_cache_size")
COLUMNS = ("index", "name", "backend", *_FIGURES, "used_memory", "peak_memory", "emulated")


def devices() -> pandas.DataFrame:
    """Return a DataFrame of the devices. If no backend is in use, they are those that `enable` would choose."""
    return to_frame(describe(preview()))


def describe(backend: Backend) -> list[dict[str, Any]]:
    return [
        {
            "index": device.index,
            "name": device.name,
            "backend": backend.name,
            **{name: getattr(device, name) for name in _FIGURES},
            "used_memory": memory and memory.used,
            "peak_memory": memory and memory.peak,
            "emulated": backend.emulated,
            **device.other,
            **dict.fromkeys(CUDA_ONLY_PROPERTIES),
        }
        for device, memory in zip(backend.properties(), backend.memory(), strict=False)
    ]


def to_frame(rows: list[dict[str, Any]]) -> pandas.DataFrame:
    import pandas

    frame = pandas.DataFrame(rows, columns=None if rows else COLUMNS)
    return frame.astype(
        {name: "Int64" for name in (*_FIGURES, "used_memory", "peak_memory") if frame[name].isna().any()}
    )
