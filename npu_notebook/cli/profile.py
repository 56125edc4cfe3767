"""Show the time of the chip's kernels by your own line, from the output of torch_npu.profiler."""

import argparse

from npu_notebook.cli import add_format_option, print_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder that the profiler wrote to")
    add_format_option(parser, "html")


def run(args: argparse.Namespace) -> int:
    from npu_notebook.diagnostics.chip_profile import read_profile
    from npu_notebook.ui.profile.chip_view import ChipProfileView

    print_view(ChipProfileView(read_profile(args.folder)), args.format)
    return 0
