"""`%npu_check`."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.ui import formats
from npu_notebook.ui.check.options import ARGUMENTS, REPORTS, checked
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.view import View, in_kernel

if TYPE_CHECKING:
    from npu_notebook.checking.result import Finding


@magics_class
class CheckMagics(NpuMagics):
    def attach(self) -> None:
        self._earlier: dict[str, tuple[Finding, ...]] = {}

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
        from npu_notebook.ui.check.widget import CheckWithWriter

        try:
            result = checked(args, in_kernel()).result
        except KeyboardInterrupt:
            raise UsageError("The check was stopped, so there is no verdict.") from None
        view = CheckWithWriter(result, self._earlier.get(result.program))
        self._earlier[result.program] = result.findings
        for path in args.report or ():
            print(f"Saved the report to {formats.save(view, path, REPORTS)}")
        return view
