"""`%npu_check`."""

from argparse import Namespace

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.ui import formats
from npu_notebook.ui.check.options import ARGUMENTS, REPORTS, checked
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.view import View, in_kernel


@magics_class
class CheckMagics(NpuMagics):
    @line_magic
    @arguments(*(argument(name, **details) for name, details in ARGUMENTS.items()))
    def npu_check(self, args: Namespace) -> View:
        """Say whether a program is ready, slow or blocked on Ascend. With no path, check the cells run so far.

        The program runs three times, in new processes: as CUDA would compute it, under the transfer, and ported. Put
        the options before the path.

        Example::

            %npu_check
            %npu_check --steps 3 --report check.html train.py --batch-size 8
        """
        view = checked(args, in_kernel())
        for path in args.report or ():
            print(f"Saved the report to {formats.save(view, path, REPORTS)}")
        return view
