"""`%%npu_compare`."""

from argparse import Namespace
from typing import Any

from IPython.core.magic import line_cell_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.errors import InputError
from npu_notebook.ui.compare.view import CompareView
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.view import View, is_emulated
from npu_notebook.ui.watched_cell import run_watched


@magics_class
class CompareMagics(NpuMagics):
    @line_cell_magic
    @arguments(
        argument(
            "--threshold",
            action="append",
            metavar="[DTYPE=]N",
            help="fail above this relative error, for one dtype or for all; N can also be two numbers, WARN,FAIL; "
            "can be repeated",
        ),
        argument(
            "--reference",
            nargs=2,
            metavar=("MODULE", "FILE"),
            help="as a line magic: compare each layer of the variable MODULE with a FILE from save_reference",
        ),
    )
    def npu_compare(self, args: Namespace, cell: str | None = None) -> View:
        """Run the cell, and compare each operator's result with the CPU's result in higher precision.

        The first operator that fails is listed first.

        Example::

            %%npu_compare --threshold float16=0.01
            loss = model(batch).mean()
            loss.backward()

            %npu_compare --reference model gpu_reference.pt
        """
        from npu_notebook.diagnostics.compare import Comparison, compare
        from npu_notebook.diagnostics.compare.reference import compare_reference

        thresholds = _thresholds(args.threshold or ())
        if (cell is None) == (args.reference is None):
            raise InputError("Use %%npu_compare above a cell's code, or %npu_compare --reference MODULE FILE.")
        if cell is not None:
            return run_watched(self.body(cell), compare(thresholds), CompareView)
        name, path = args.reference
        if name not in self.shell.user_ns:
            raise InputError(f"There is no variable {name!r}. Give the module's name, then the file.")
        return CompareView(
            Comparison(emulated=is_emulated()), compare_reference(self.shell.user_ns[name], path, thresholds)
        )


def _thresholds(given: Any) -> dict[str, Any]:
    from npu_notebook.diagnostics.compare.measures import DEFAULTS

    thresholds: dict[str, Any] = {}
    for text in given:
        dtype, _, bounds = text.rpartition("=")
        thresholds |= dict.fromkeys([dtype] if dtype else DEFAULTS, bounds.split(",") if "," in bounds else bounds)
    return thresholds
