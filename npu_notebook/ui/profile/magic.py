"""`%%npu_profile`."""

from argparse import Namespace

from IPython.core.magic import cell_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.catalog.operators import versions
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.profile.view import ProfileView
from npu_notebook.ui.view import View
from npu_notebook.ui.watched_cell import run_watched


@magics_class
class ProfileMagics(NpuMagics):
    @cell_magic
    @arguments(
        argument(
            "--torch-npu",
            type=suggest(versions),
            metavar="VERSION",
            help="predict which operators are supported in this version of torch_npu",
        )
    )
    def npu_profile(self, args: Namespace, cell: str) -> View:
        """Run the cell, and show which lines have refused or slow operators, copy data, or wait for the NPU.

        Example::

            %%npu_profile
            for batch in loader:
                loss = train_step(batch)
                total += loss.item()
        """
        from npu_notebook.diagnostics.profile import profile

        body = self.body(cell)
        return run_watched(body, profile(args.torch_npu), lambda result: ProfileView(result, body.source, body.number))
