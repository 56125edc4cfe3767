"""Run a script, a module or a notebook as `python` would, with the transfer on.

The exit status is that of the program.

npu-notebook run train.py --epochs 1
npu-notebook run --report calls.html -m package.train
torchrun --nproc-per-node 2 -m npu_notebook run train.py
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from npu_notebook.calllog.log import call_log
from npu_notebook.catalog.options import MAX_DEVICES, PROTECTION
from npu_notebook.cli._options import add_options, settings_from
from npu_notebook.diagnostics.jobs.collecting import VARIABLE, collecting
from npu_notebook.diagnostics.memory.collecting import from_children
from npu_notebook.errors import InputError
from npu_notebook.handover import TRIAL_VARIABLE, inherited
from npu_notebook.journal import Journal
from npu_notebook.launch import children
from npu_notebook.launch.current_rank import current_rank
from npu_notebook.launch.protection.trial import Protection, Trial, about_refused, disk_is_full, project_of, protect
from npu_notebook.launch.supervise import die_by, python_command, supervised
from npu_notebook.settings import Settings
from npu_notebook.ui import formats
from npu_notebook.ui.calls.job_report import save_rank_report
from npu_notebook.ui.calls.view import CallsView
from npu_notebook.ui.jobs.reports import VIEWS, report_of
from npu_notebook.ui.markup import printable
from npu_notebook.ui.memory.report import report_of_job
from npu_notebook.ui.parts import place, short_path

_NAMED_ROWS = 5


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
    settings, report, memory_report = _settings(args), _output(args.report), _output(args.memory_report)
    watched = {kind: path for kind in VIEWS if (path := _output(getattr(args, kind)))}
    protection, journal = _protection(args, settings), Journal()
    try:
        with _command(args) as command:
            if parent := inherited():
                children.join(parent)
            receiver = children.arm(journal, settings, transfer=not args.no_transfer, required=True)
            with contextlib.ExitStack() as asking, contextlib.ExitStack() as job:
                memory = asking.enter_context(from_children()) if memory_report else None
                collectors = {kind: asking.enter_context(collecting(kind)) for kind in watched}
                if protection:
                    status = _in_a_trial(protection, command, asking, job)
                else:
                    status = job.enter_context(supervised(command))
                records = {kind: collector.read(kind) for kind, collector in collectors.items()}
                asking.close()
                calls = call_log().rows()
                quiet = args.quiet or (args.no_transfer and not calls)  # ported code has rows only for limits
                _sum_up(calls, receiver.started if receiver else {}, report, quiet, settings.shapes_only)
                if memory and memory_report:
                    _say(report_of_job(memory, memory_report, failed=status != 0, quiet=args.quiet))
                for kind, path in watched.items():
                    _say(report_of(kind, records[kind], path, args.quiet))
    finally:
        journal.undo()
    return status if status >= 0 else die_by(-status)


def _protection(args: argparse.Namespace, settings: Settings) -> Protection | None:
    """With shapes only, the program's results are made up. Under `check`, it is in a view already."""
    if not settings.shapes_only or TRIAL_VARIABLE in os.environ:
        return None
    script = next((Path(word).resolve() for word in args.program[:2] if os.path.isfile(word)), None)
    return protect(project_of(Path.cwd().resolve(), script), args.writable or (), args.in_place)


def _in_a_trial(
    protection: Protection, command: list[str], asking: contextlib.ExitStack, job: contextlib.ExitStack
) -> int:
    uploads = asking.enter_context(collecting("incidents"))
    ours = [*os.environ[VARIABLE].split(os.pathsep), *children.mailboxes()]
    with Trial(protection, command, Path.cwd().resolve(), ours=ours) as trial:
        os.set_inheritable(trial.channel, True)
        status = job.enter_context(supervised(trial.command, os.environ | trial.variables))
        outcome = trial.outcome()
    lines = [str(disk_is_full())] if outcome.disk_full else []
    if outcome.refused:
        lines.append(about_refused(outcome.refused))
    if protection.mechanism != "in place":
        lines.append("with shapes only, all that the program wrote was thrown away")
    lines += [f"  not replaced or removed: {short_path(path)}" for path in outcome.changed[:_NAMED_ROWS]]
    if len(outcome.changed) > _NAMED_ROWS:
        lines.append(f"  and {len(outcome.changed) - _NAMED_ROWS:,} more")
    repositories = {each["repository"] for each in uploads.read("incidents") if each["kind"] == "not_uploaded"}
    _say([*lines, *(f"nothing was uploaded to {name}" for name in sorted(repositories))])
    return status


def _output(path: str | None) -> str | None:
    """A wrong name is refused before the program runs."""
    if not path:
        return None
    formats.format_of(path)
    return os.path.abspath(os.path.expanduser(path))


def _settings(args: argparse.Namespace) -> Settings:
    """Under torchrun, each rank on this node needs a device."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    parent = inherited()
    settings = settings_from(args, parent.settings if parent else None)
    if args.devices is None and ranks.isdecimal():
        return replace(settings, devices=max(settings.devices, min(int(ranks), MAX_DEVICES)))
    return settings


@contextlib.contextmanager
def _command(args: argparse.Namespace) -> Iterator[list[str]]:
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    if args.module:
        yield python_command(["-m", *args.module, *args.program])
    elif not program:
        raise InputError("Give a script, a notebook, or -m and a module.")
    elif program[0] != "-" and not os.path.exists(program[0]):
        raise InputError(f"There is no file {program[0]}. Check the path, or use -m for a module.")
    elif program[0].lower().endswith(".ipynb"):
        from npu_notebook.porting import code_cells

        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as cells:
            json.dump(code_cells(Path(program[0])), cells)
            cells.flush()
            yield python_command(["-m", "npu_notebook.launch.notebook", cells.name, *program])
    elif program[0].lower().endswith((".sh", ".bash")):
        yield ["bash", *program]
    else:
        yield python_command(program)


def _name_call(call: Any) -> str:
    line = f"  {call.status}: {call.api} at {place(call.cell, call.file, call.line)}"
    is_operator = "::" in call.api
    return f"{line}: {call.note}" if is_operator else line


def _sum_up(calls: list[Any], started: dict[str, Any], report: str | None, quiet: bool, shapes_only: bool) -> None:
    view = CallsView(calls, emulated=started.get("emulated", True), dropped=call_log().dropped)
    view.shapes_only = shapes_only
    lines = list(started.get("notes", ()))
    if started:
        label = " (emulated)" if view.emulated else ""
        lines.append(f"{view.summary_text() or 'no call intercepted'} on the {started['backend']} backend{label}")
    else:
        lines.append("the transfer never started, so no call was intercepted")
    urgent = [call for call in view.ordered if call.status in ("unsupported", "approximate")]
    lines += [_name_call(call) for call in urgent[:_NAMED_ROWS]]
    if len(urgent) > _NAMED_ROWS:
        lines.append(f"  and {len(urgent) - _NAMED_ROWS:,} more, which --report lists")
    lines = [] if quiet else lines
    if report:
        try:
            lines.append(f"the report is in {save_rank_report(report, view)}")
        except InputError as error:  # which must not hide the program's own exit status
            lines.append(str(error))
    _say(lines)


def _say(lines: list[str]) -> None:
    prefix = "npu-notebook" if (rank := current_rank()) is None else f"npu-notebook, rank {rank}"
    with contextlib.suppress(OSError):
        sys.stderr.write("".join(printable(f"{prefix}: {line}") + "\n" for line in lines))
