"""`%%npu_memory`, and the same view under an error that says that the device is full."""

from argparse import Namespace

from IPython.core.magic import cell_magic, magics_class
from IPython.display import display

from npu_notebook.diagnostics.memory import after, memory
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.state import state
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.memory.view import MemoryView
from npu_notebook.ui.view import View
from npu_notebook.ui.watched_cell import run_watched


@magics_class
class MemoryMagics(NpuMagics):
    _shown = False
    """Whether this cell already has the view."""

    def attach(self) -> None:
        self.after_each_cell(self._after_cell)

    @cell_magic
    @arguments()
    def npu_memory(self, args: Namespace, cell: str) -> View:
        """Run the cell, and show the peak of device memory, what uses that memory, and whether it fits on the chip.

        Ranks and other processes that the cell starts are included. With `--shapes-only`, a model of any size runs.

        Example::

            %%npu_memory
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
        """
        return run_watched(self.body(cell), memory(), self._view)

    def _view(self, result: MemoryResult) -> View:
        self._shown = True
        return MemoryView(result)

    def _after_cell(self, error: BaseException | None) -> None:
        shown, self._shown = self._shown, False
        has_device = state.backend is not None and state.backend.name != "cpu"
        if has_device and not shown and (result := after(error)):
            display(MemoryView(result))
