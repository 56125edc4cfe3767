"""`%npu_scan` and `%npu_port`."""

from __future__ import annotations

import traceback
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.catalog.chips import CHIPS
from npu_notebook.errors import UnsupportedError
from npu_notebook.progress import show_progress
from npu_notebook.ui import formats
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.porting.scan_view import ScanView
from npu_notebook.ui.view import in_kernel

if TYPE_CHECKING:
    from npu_notebook.porting.files.kernel import Outcome
    from npu_notebook.ui.porting.port_view import PortView

_PATHS = argument("paths", nargs="*", metavar="PATH", help="files and folders (default: the cells run so far)")
_CHIP = argument("--chip", type=suggest(CHIPS.keys), help="report the limits of this chip (default: the chip in use)")


def _outcome(result: Any) -> Outcome:
    error = result.error_in_exec
    if result.success or isinstance(error, KeyboardInterrupt):
        return "ran" if result.success else "interrupted"
    from npu_notebook.error_search import diagnose

    is_known = isinstance(error, RuntimeError) and diagnose(f"{type(error).__name__}: {error}")
    return "refused" if is_known or isinstance(error, UnsupportedError) else "failed"


@magics_class
class PortingMagics(NpuMagics):
    def attach(self) -> None:
        self.listen("pre_run_cell", self._before_cell)
        self.listen("post_run_cell", self._after_cell)

    def _before_cell(self, info: Any) -> None:
        from npu_notebook.porting.files.kernel import log

        if info.store_history:
            request = self.shell.kernel.get_parent() if in_kernel() else {}  # type: ignore[attr-defined]
            log().running = getattr(info, "cell_id", None)
            log().deleted |= {*request.get("metadata", {}).get("deletedCells", ())}
            log().deleted -= {log().running}

    def _after_cell(self, result: Any) -> None:
        from npu_notebook.porting.files.kernel import log

        if result and result.info.store_history:
            log().running, log().outcomes[result.execution_count] = None, _outcome(result)
            if _ended_near_torch(result.error_in_exec):
                log().near_torch.add(result.execution_count)
            if name := getattr(result.info, "cell_id", None):
                log().ids[result.execution_count] = name

    @line_magic
    @arguments(_PATHS, _CHIP, argument("--save", metavar="FILE", help="also save the findings as .csv, .json or .html"))
    def npu_scan(self, args: Namespace) -> ScanView:
        """Find the CUDA code, without running it. A line that ends with `# npu: ignore` is not reported.

        Example::

            %npu_scan
            %npu_scan train.ipynb src --chip Ascend310P3
        """
        from npu_notebook.porting.scanning import as_paths, findings_in

        if args.save:
            formats.format_of(args.save)
        with show_progress("Scanning files", in_kernel()) as progress:
            view = ScanView(*findings_in(as_paths(args.paths, ()), args.chip, None, progress.update))
        if args.save:
            print(f"Saved the findings to {formats.save(view, args.save)}")
        return view

    @line_magic
    @arguments(
        _PATHS,
        argument("--out", metavar="DIR", help="write ported copies to this folder"),
        argument("--write", action="store_true", help="edit the files in place"),
        argument(
            "--style",
            choices=("ascend", "portable"),
            default="ascend",
            help="write code for torch_npu only (ascend, the default), or code that also runs on CUDA (portable)",
        ),
        _CHIP,
    )
    def npu_port(self, args: Namespace) -> PortView:
        """Rewrite CUDA code so that it runs on plain torch_npu.

        Without --out or --write, it only shows the diff. There you can skip edits, and then write the files.

        Example::

            %npu_port train.ipynb
            %npu_port src --out ported --style portable
        """
        from npu_notebook.porting import port
        from npu_notebook.ui.porting.widget import PortWithReview

        with show_progress("Scanning files", in_kernel()) as progress:
            options = {name: getattr(args, name) for name in ("out", "write", "style", "chip")}
            return PortWithReview(port(args.paths, progress=progress.update, **options))


def _ended_near_torch(error: BaseException | None) -> bool:
    variables = [frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__ if error else None)]
    files = [
        each for each in variables if not each.get("__name__", "").startswith(("__main__", "IPython", "npu_notebook"))
    ]
    return any("torch" in each or "nn" in each for each in files)
