"""By source line and operator: what runs on the NPU, what is refused or slow, and what makes the host wait."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from npu_notebook.catalog.operators import table_for
from npu_notebook.diagnostics.profile.ranking import advice_frame, ranked, ranked_frame
from npu_notebook.diagnostics.profile.recorder import Recorder
from npu_notebook.diagnostics.profile.rows import Row
from npu_notebook.diagnostics.watching import on_chip
from npu_notebook.state import state

if TYPE_CHECKING:
    import pandas


class Profile:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self.recorded = recorder, recorder.rows
        self.emulated = not recorder.on_chip
        self.torch_npu = recorder.table.version
        """The version whose operator support the placements follow."""

    @property
    def frame(self) -> pandas.DataFrame:
        """What most needs changing comes first. `seconds` is the host's time, and is missing where emulated."""
        return ranked_frame(self._recorder.rows.values(), self.emulated)

    @property
    def advice(self) -> pandas.DataFrame:
        """What to change, in order: the frame's problems, then fused operators that may serve."""
        return advice_frame(self._recorder.rows.values())

    @property
    def rows(self) -> list[Row]:
        """The frame's rows as objects, in its order. A row that a limit gave holds that `finding`."""
        return ranked(self._recorder.rows.values())

    def __repr__(self) -> str:
        label = " [emulated]" if self.emulated else ""
        return f"Profile for torch_npu {self.torch_npu}{label}\n{self.frame}"


@contextlib.contextmanager
def profile(torch_npu: str | None = None) -> Iterator[Profile]:
    """In a `with` block, record where each operator of this thread runs, also in backward.

    Args:
        torch_npu: Predict which operators are supported in this version of torch_npu.

    Yields:
        A result with `frame` and `advice`. Its `rows` are the frame's rows as objects.
    """
    version = torch_npu or (state.backend.settings.torch_npu if state.backend else None)
    recorder = Recorder(on_chip(), table_for(version))
    with recorder.recording():
        yield Profile(recorder)
