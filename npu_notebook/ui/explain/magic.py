"""`%npu_explain`, and the hint under the traceback of an error that is recognised."""

from __future__ import annotations

import os
import sys
import threading
from argparse import Namespace
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.core.magic import line_cell_magic, magics_class
from IPython.core.magic_arguments import argument
from IPython.display import display

from npu_notebook.errors import NpuNotebookError
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.view import is_emulated

if TYPE_CHECKING:
    from npu_notebook.error_search import Explanation
    from npu_notebook.ui.explain.view import ExplanationView, HintView


def _whole_line(line: str) -> list[str]:
    """A pasted message has spaces and stray quotes, so it is one argument."""
    line = line.strip()
    if len(line) > 1 and line[0] == line[-1] and line[0] in "'\"":
        line = line[1:-1]
    return [] if not line or line.startswith("# ") else [line] if line.startswith("-") else ["--", line]


@magics_class
class ExplainMagics(NpuMagics):
    _last: list[Explanation] | None = None
    """What was found in the last error. Keeping the exception itself would keep its tensors alive."""

    def attach(self) -> None:
        self.after_each_cell(self._after_cell)
        self._attached, self._earlier_hook = True, threading.excepthook
        threading.excepthook = self._after_thread

    def detach(self) -> None:
        self._attached = False
        if threading.excepthook == self._after_thread:  # or a later hook, which calls ours, must stay
            threading.excepthook = self._earlier_hook

    @line_cell_magic
    @arguments(
        argument(
            "subject",
            nargs="?",
            help="a log file, a message, an error code, or a variable that holds one (default: the last error)",
        ),
        split=_whole_line,
    )
    def npu_explain(self, args: Namespace, cell: str | None = None) -> ExplanationView:
        """Give the cause and the fix of an error. As a cell magic, it reads a log that you paste into the cell.

        Example::

            %npu_explain
            %npu_explain train.log
            %npu_explain 507015

            %%npu_explain
            RuntimeError: call aclnnCast failed, detail:EZ9999: Op Cast does not has any binary.
        """
        from npu_notebook.diagnostics.explain import findings, findings_for_argument
        from npu_notebook.ui.explain.view import ExplanationView

        if cell is not None:
            return ExplanationView(findings(f"{args.subject} {cell}" if args.subject else cell))
        if args.subject is None:
            found = findings() if self._last is None else self._last
            return ExplanationView(found, emulated=is_emulated(), numbered=False)
        value = self.shell.user_ns.get(args.subject)
        if isinstance(value, BaseException):
            return ExplanationView(findings(value), emulated=is_emulated(), numbered=False)
        if isinstance(value, str | bytes | os.PathLike):
            return ExplanationView(findings(value))
        return ExplanationView(findings_for_argument(args.subject))

    def _after_cell(self, error: BaseException | None) -> None:
        if hint := self._hint(error):
            display(hint)

    def _after_thread(self, failure: threading.ExceptHookArgs) -> None:
        self._earlier_hook(failure)
        if self._attached and (hint := self._hint(failure.exc_value)):
            print(hint.text(), file=sys.stderr)

    def _hint(self, error: BaseException | None) -> HintView | None:
        if not isinstance(error, Exception) or isinstance(error, UsageError):
            return None
        from npu_notebook.diagnostics.explain import findings
        from npu_notebook.ui.explain.view import HintView

        self._last = findings(error)
        # The package's own errors already name their fix.
        if not self._last or isinstance(error, NpuNotebookError):
            return None
        return HintView(self._last[0], emulated=is_emulated())
