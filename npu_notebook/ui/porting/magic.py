"""`%npu_scan` and `%npu_port`."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.catalog.chips import CHIPS
from npu_notebook.progress import show_progress
from npu_notebook.ui import formats
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.porting.scan_view import ScanView
from npu_notebook.ui.view import in_kernel

if TYPE_CHECKING:
    from npu_notebook.ui.porting.port_view import PortView

_PATHS = argument("paths", nargs="*", metavar="PATH", help="files and folders (default: the cells run so far)")
_CHIP = argument("--chip", type=suggest(CHIPS.keys), help="report the limits of this chip (default: the chip in use)")


@magics_class
class PortingMagics(NpuMagics):
    def attach(self) -> None:
        self.listen("post_run_cell", self._after_cell)

    def _after_cell(self, result: Any) -> None:
        if result and not result.success:
            from npu_notebook.porting.files.kernel import FAILED_CELLS

            self.shell.meta.setdefault(FAILED_CELLS, set()).add(result.execution_count)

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
