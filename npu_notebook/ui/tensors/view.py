"""The tensor map."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join
from npu_notebook.ui.tables import NOTE, Column, Row, TableView, shorten
from npu_notebook.ui.view import is_emulated

if TYPE_CHECKING:
    import pandas


def _devices(row: Row) -> Html:
    names = filter(None, row["device"].split(", "))
    return parts.separated(*(parts.badge(name, "good" if name.startswith("npu") else "muted") for name in names))


_COLUMNS = (
    Column("name", "code"),
    Column("type"),
    Column("device", html=_devices),
    *map(Column, ("dtype", "shape", "bytes")),
    NOTE,
)
_NOT_READ = "The search stopped at {}: that is too deep or too long. Name a part of it to look there."
_NO_CULPRIT = (
    "All of these are on {}, so the other tensor is not in this table. Look at what the line makes, such as "
    "torch.ones(3) with no device, and at what its calls and properties return."
)


class TensorsView(TableView):
    def __init__(self, frame: pandas.DataFrame, failing_line: str = "") -> None:
        self.failing_line = failing_line
        split = frame["device"].str.contains(",") if len(frame) else frame["bytes"].astype(bool)
        devices = {device for cell in frame["device"] for device in cell.split(", ") if device}
        notices = [_NO_CULPRIT.format(*devices)] if failing_line and len(devices) == 1 else []
        if not_read := frame.attrs.get("not_read"):
            notices.append(_NOT_READ.format(shorten(", ".join(not_read), 200)))
        super().__init__(
            frame.iloc[(~split).argsort(kind="stable")].reset_index(drop=True),
            title="Where the failing line's variables are" if failing_line else "Tensors",
            columns=_COLUMNS,
            emulated=is_emulated(),
            counts={
                f"on {device}": number for device, number in frame["device"][~split].value_counts().items() if device
            }
            | {"split": int(split.sum())},
            notices=notices,
            empty="No tensor, module or optimizer was found. Run the cells that make them. "
            "If one is inside a library's object, name it, as in %npu_tensors trainer._model.",
        )

    def summary(self) -> Html:
        return join(parts.change(self.failing_line, "")) if self.failing_line else super().summary()

    def summary_text(self) -> str:
        return self.failing_line or super().summary_text()

    def row_class(self, row: Row) -> str | None:
        return "npu-warn" if "," in row["device"] else None
