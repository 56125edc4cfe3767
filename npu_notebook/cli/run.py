"""Run a script, a module or a notebook as `python` would, with the transfer on.

The exit status is that of the program.

npu-notebook run train.py --epochs 1
npu-notebook run --report calls.html -m package.train
torchrun --nproc-per-node 2 -m npu_notebook run train.py
"""

import argparse

from npu_notebook.catalog.options import PROTECTION
from npu_notebook.cli._options import add_options
from npu_notebook.platforms import require_posix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument(
        "--no-transfer",
        action="store_true",
        help="provide the device but do not translate CUDA calls; use this for ported code",
    )
    parser.add_argument(
        "--report", metavar="FILE", help="save the call log as .html, .json or .csv, also after a crash"
    )
    parser.add_argument(
        "--memory-report",
        metavar="FILE",
        help="save the peak of device memory, and what uses it, as .html, .json or .csv",
    )
    watch = parser.add_mutually_exclusive_group()  # each would see the other's work
    watch.add_argument(
        "--profile", metavar="FILE", help="profile the whole job, and save the result as .html, .json or .csv"
    )
    watch.add_argument(
        "--compare",
        metavar="FILE",
        help="compare each operator with the CPU, and save the result as .html, .json or .csv; not with --profile",
    )
    for name, details in PROTECTION.items():
        parser.add_argument(name, **details)
    parser.add_argument("--quiet", action="store_true", help="do not print the summary at the end")
    parser.add_argument(
        "-m",
        dest="module",
        nargs=argparse.REMAINDER,
        help="a module to run, as with python -m, followed by its arguments",
    )
    parser.add_argument(
        "program", nargs=argparse.REMAINDER, help="a script, a notebook or a .sh launcher, followed by its arguments"
    )


def run(args: argparse.Namespace) -> int:
    require_posix("`run`")
    from npu_notebook.cli._running import run_and_report

    return run_and_report(args)
