"""Rewrite CUDA code for torch_npu. Without --out or --write, it only prints the diff.

Lines that need a manual change are listed on standard error. The exit status is 1 if one of them is a blocker, and 2
if a file could not be read.
"""

import argparse
import io
import sys

from npu_notebook.ui.markup import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="the files and folders to port")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--out",
        metavar="DIR",
        help="write ported copies to this folder; for a single file, you can give the copy's name",
    )
    where.add_argument("--write", action="store_true", help="edit the files in place")
    parser.add_argument(
        "--style",
        choices=("ascend", "portable"),
        default="ascend",
        help="write code for torch_npu only (ascend, the default), or code that also runs on CUDA (portable)",
    )
    parser.add_argument("--chip", help="report the limits of this chip")
    parser.add_argument(
        "--calls", metavar="REPORT", help="a .json report of `run`; the port takes along the workarounds that it used"
    )
    parser.add_argument("--float32", action="store_true", help="compute float64 in single precision, for speed")


def run(args: argparse.Namespace) -> int:
    from npu_notebook.calllog.report import CallReport
    from npu_notebook.files import read_report
    from npu_notebook.porting import port
    from npu_notebook.porting.findings import exit_status
    from npu_notebook.progress import show_progress
    from npu_notebook.ui.porting.port_view import PortView

    calls = CallReport.from_json(read_report(args.calls), args.calls).calls if args.calls else ()
    with show_progress("Scanning files") as progress:
        result = port(
            args.paths,
            out=args.out,
            write=args.write,
            style=args.style,
            chip=args.chip,
            calls=calls,
            progress=progress.update,
            float32=args.float32,
        )
    view = PortView(result)
    if not (args.out or args.write):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        sys.stdout.write(printable(result.diff.replace("\r", "")) if sys.stdout.isatty() else result.diff)
        sys.stdout.flush()
    view.remaining.max_rows = None
    report = f"{view.remaining_text()}\n{view.summary_text()}. {view.outcome()}"
    print(printable(report.lstrip("\n")), file=sys.stderr)
    return exit_status(result.findings)
