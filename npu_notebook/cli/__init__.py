"""The `npu-notebook` command. Each module here is a subcommand, with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from npu_notebook import __version__
from npu_notebook.errors import NpuNotebookError

if TYPE_CHECKING:
    from npu_notebook.ui.view import View

BAD_USAGE = 2
_KILLED_BY = 128  # shells report a death by signal as 128 plus its number


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 fine, 1 a blocker or a failed check, 2 bad usage or unreadable input."""
    argv = list(sys.argv[1:] if argv is None else argv)
    args = _parser(argv).parse_args(argv)
    try:
        status = args.run_command(args)
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
    except NpuNotebookError as error:
        print(f"npu-notebook {args.command}: {error}", file=sys.stderr)
        return BAD_USAGE
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python flushes again at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _KILLED_BY + signal.SIGPIPE
    except KeyboardInterrupt:
        return _KILLED_BY + signal.SIGINT
    return status or 0


def add_format_option(parser: argparse.ArgumentParser, *more: str) -> None:
    """`--format table|json|csv`, and any of `more`, such as `html`."""
    from npu_notebook.ui.formats import FORMATS

    parser.add_argument(
        "--format",
        choices=(*FORMATS, *more),
        default="table",
        help="how to print the result; json is a list of rows (default: table)",
    )


def print_view(view: View, form: str) -> None:
    """Print every row of the view as `--format` asks."""
    from npu_notebook.ui.formats import render

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # containers often have an ASCII locale
    sys.stdout.write(render(view, form))


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npu-notebook", description="Run, inspect and port CUDA PyTorch code to Ascend NPUs."
    )
    parser.add_argument("--version", action="version", version=f"npu-notebook {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    names = [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]
    for name in names:
        # Import only the command that was asked for: `run` must not bring the others' imports into a user's program.
        if argv and argv[0] != name:
            with open(os.path.join(__path__[0], f"{name}.py"), encoding="utf-8") as source:
                commands.add_parser(name, help=source.readline().strip().strip('"'))
            continue
        module = importlib.import_module(f"{__name__}.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(run_command=module.run)
    return parser
