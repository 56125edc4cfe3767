"""Find the CUDA code in scripts, notebooks, launchers, settings and folders, without running it.

The exit status is 1 if there is a blocker, and 2 if a file could not be read.
"""

import argparse
import sys

from npu_notebook.cli import add_format_option, print_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="the files and folders to scan")
    parser.add_argument("--chip", help="report the limits of this chip")
    parser.add_argument(
        "--calls",
        metavar="REPORT",
        help="read a .json report from `run --report`, and also list its calls that a port would not fix",
    )
    add_format_option(parser, "html")


def run(args: argparse.Namespace) -> int:
    from npu_notebook.calllog.report import load_report
    from npu_notebook.porting.findings import exit_status
    from npu_notebook.porting.scanning import as_paths, findings_in
    from npu_notebook.progress import show_progress
    from npu_notebook.ui.porting.scan_view import ScanView

    calls = load_report(args.calls).calls if args.calls else ()
    with show_progress("Scanning files") as progress:
        view = ScanView(*findings_in(as_paths(args.paths, ()), args.chip, calls, progress.update))
    print_view(view, args.format)
    if args.format in ("csv", "json") and view.not_read():
        print(view.not_read(), file=sys.stderr)
    return exit_status(view.findings)
