"""`%%npu_profile`."""

from argparse import Namespace

from IPython.core.magic import line_cell_magic, magics_class
from IPython.core.magic_arguments import argument
from IPython.display import display

from npu_notebook.catalog.operators import versions
from npu_notebook.errors import InputError
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.profile.view import ProfileView
from npu_notebook.ui.view import View
from npu_notebook.ui.watched_cell import run_watched


@magics_class
class ProfileMagics(NpuMagics):
    @line_cell_magic
    @arguments(
        argument(
            "--torch-npu",
            type=suggest(versions),
            metavar="VERSION",
            help="predict which operators are supported in this version of torch_npu",
        ),
        argument("--open", metavar="DIR", help="as a line magic: show what torch_npu.profiler wrote to this folder"),
        argument(
            "--record", metavar="DIR", help="on a chip: record the cell's kernels into this folder, and show them"
        ),
    )
    def npu_profile(self, args: Namespace, cell: str | None = None) -> View:
        """Run the cell, and show which lines have refused or slow operators, copy data, or wait for the NPU.

        With --open or --record, show the real time of the chip's kernels by line.

        Example::

            %npu_profile --open profiles

            %%npu_profile
            for batch in loader:
                loss = train_step(batch)
                total += loss.item()
        """
        if (cell is None) != bool(args.open):
            raise InputError(
                "Write %%npu_profile above a cell's code, or %npu_profile --open DIR on a line of its own."
            )
        if cell is None:
            return _opened(args.open)
        from npu_notebook.diagnostics.profile import on_the_chip, profile

        body = self.body(cell)
        if args.record:
            with on_the_chip.recording(args.record) as folder:
                value = body.run()
            if value is not None:
                display(value)
            return _opened(folder)
        return run_watched(body, profile(args.torch_npu), lambda result: ProfileView(result, body.source, body.number))


def _opened(folder: str) -> View:
    from npu_notebook.diagnostics.chip_profile import read_profile
    from npu_notebook.ui.profile.chip_view import ChipProfileView

    return ChipProfileView(read_profile(folder))
