"""Give the cause and the fix of each known error in a log.

npu-notebook explain train.log
npu-notebook explain 507015
python train.py 2>&1 | npu-notebook explain
"""

import argparse
import sys

from npu_notebook.cli import add_format_option, print_view
from npu_notebook.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="a log file, a message or an error code (default: standard input)",
    )
    add_format_option(parser)


def run(args: argparse.Namespace) -> int:
    from npu_notebook.diagnostics.explain import findings, findings_for_argument
    from npu_notebook.ui.explain.view import ExplanationView

    if args.file != "-":
        found = findings_for_argument(args.file)
    elif sys.stdin is None:
        raise InputError("Standard input is closed. Give a log file.")
    else:
        if sys.stdin.isatty():
            print("Paste the log, then press Ctrl-D.", file=sys.stderr)
        found = findings(getattr(sys.stdin, "buffer", sys.stdin))
    print_view(ExplanationView(found), args.format)
    return 0
