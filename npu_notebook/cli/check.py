"""Say whether a program is ready, slow or blocked on Ascend.

The program runs three times: as CUDA would compute it, under the transfer, and ported. No run changes your files.
Put the options before the program. The exit status is 1 if the verdict is blocked or incomplete.

npu-notebook check --steps 3 train.py --batch-size 8
npu-notebook check --steps 3 scripts/train.sh
npu-notebook check --shapes-only --nproc 8 --report check.html -m package.train
"""

import argparse
import io
import signal
import sys

from npu_notebook.errors import InputError
from npu_notebook.platforms import require_linux
from npu_notebook.ui import formats
from npu_notebook.ui.check.options import ARGUMENTS, REPORTS, checked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on",
        choices=("blocked", "slow"),
        default="blocked",
        help="with slow, the verdict slow also gives exit status 1 (default: blocked)",
    )
    for name, details in ARGUMENTS.items():
        parser.add_argument(name, **details)


def run(args: argparse.Namespace) -> int:
    require_linux("`check`")
    if not args.module and args.program in ([], ["--"]):
        raise InputError("Give a script, a notebook, or -m and a module.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the processes and the copy are cleared away
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    view = checked(args)
    saved = []
    try:
        saved = [formats.save(view, path, REPORTS) for path in args.report or ()]
    finally:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print(view.text())
    for path in saved:
        print(f"npu-notebook: the report is in {path}", file=sys.stderr)
    return int(view.verdict in ("blocked", "incomplete", args.fail_on))
