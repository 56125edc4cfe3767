"""The options that `npu-notebook check` and `%npu_check` share, and the check that they ask for."""

from __future__ import annotations

import argparse
import functools
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npu_notebook.catalog.options import OPTIONS, PROTECTION
from npu_notebook.progress import show_progress
from npu_notebook.ui import formats

if TYPE_CHECKING:
    from npu_notebook.ui.check.view import CheckView

REPORTS = {**formats.SUFFIXES, ".md": "markdown"}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "--steps": {
        "type": int,
        "metavar": "N",
        "help": "end the training after N steps, and run the rest; give 2 or more, as memory usually peaks in step 2",
    },
    "--timeout": {
        "type": float,
        "metavar": "SECONDS",
        "help": "stop each run after this time, and report that as a blocker",
    },
    "--nproc": {"type": int, "metavar": "N", "help": "start N ranks on this machine, with torchrun"},
    "--no-port": {"action": "store_true", "help": "run only the original program, and not its ported copy"},
    "--out": {"metavar": "DIR", "help": "write the port that was tested to this folder, with its workarounds"},
    "--against": {"metavar": "REPORT", "help": "compare the results with those in an earlier .json report"},
    "--largest": {
        "metavar": "OPTION",
        "help": "find the largest value of the program's own option that fits, as in --largest=--batch-size",
    },
    "--project": {
        "metavar": "DIR",
        "help": "the folder to scan and port (default: the git repository, or the working folder)",
    },
    **PROTECTION,
    "--report": {
        "metavar": "FILE",
        "action": "append",
        "help": "save the result as .html, .md, .json or .csv; can be repeated",
    },
    **{option.flag: option.details for option in OPTIONS},
    "-m": {
        "dest": "module",
        "nargs": argparse.REMAINDER,
        "help": "a module to run, as with python -m, followed by its arguments",
    },
    "program": {
        "nargs": argparse.REMAINDER,
        "help": "a script, a shell launcher or a notebook, followed by its arguments",
    },
}
_OURS = {name for name in ARGUMENTS if name.startswith("--")}
_PUT_IT_FIRST = "If it is meant for `check`, put it before the path."


def checked(args: argparse.Namespace, in_notebook: bool = False) -> CheckView:
    from npu_notebook.checking.steps import check
    from npu_notebook.ui.check.view import CheckView

    for path in args.report or ():
        formats.format_of(path, REPORTS)
    words = args.program[1:] if args.program[:1] == ["--"] else args.program
    first, *rest = [*(args.module or ()), *words] or [None]
    misplaced = [word for word in (each.partition("=")[0] for each in rest) if word in _OURS]
    if misplaced and first and not _mentions(first, misplaced[0]):
        print(f"npu-notebook: {misplaced[0]} goes to your program. {_PUT_IT_FIRST}", file=sys.stderr)
    result = check(
        None if args.module else first,
        rest,
        args.steps,
        module=first if args.module else None,
        timeout=args.timeout,
        nproc=args.nproc,
        port=not args.no_port,
        against=args.against,
        out=args.out,
        largest=args.largest,
        project=args.project,
        writable=args.writable or (),
        in_place=args.in_place,
        progress=functools.partial(show_progress, in_notebook=in_notebook),
        **{option.name: getattr(args, option.name) for option in OPTIONS},
    )
    if args.out and not result.written_to:
        print("npu-notebook: no port was tested, so none was written.", file=sys.stderr)
    if blamed := [option for option in misplaced if option in result.output]:
        fix = f"The program got `{blamed[0]}`. {_PUT_IT_FIRST}"
        crashes = [replace(each, fix=fix) for each in result.findings[:1] if each.topic == "run"]
        result = replace(result, findings=(*crashes, *result.findings[len(crashes) :]))
    return CheckView(result)


def _mentions(program: str, option: str) -> bool:
    """Whether the program may have an option of that name itself."""
    return os.path.isfile(program) and option.encode() in Path(program).read_bytes()
