"""What `run` does around the program: arms it, protects the files if it is a trial, and writes the reports."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from npu_notebook.calllog.log import call_log
from npu_notebook.calllog.report import CallReport
from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.cli._options import settings_from
from npu_notebook.diagnostics.compare.result import Comparison
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Profile
from npu_notebook.errors import InputError
from npu_notebook.handover import TRIAL_VARIABLE, inherited
from npu_notebook.journal import Journal
from npu_notebook.launch import children
from npu_notebook.launch.current_rank import current_rank
from npu_notebook.launch.protection.trial import Protection, Trial, about_refused, disk_is_full, project_of, protect
from npu_notebook.launch.reach import UNREACHED, Lookout
from npu_notebook.launch.supervise import die_by, is_launcher, launcher_command, python_command, supervised
from npu_notebook.records.channel import LOST, Inbox, collecting, inboxes
from npu_notebook.records.kinds import NotUploaded, Started
from npu_notebook.redaction import redact
from npu_notebook.settings import Settings
from npu_notebook.ui import formats
from npu_notebook.ui.calls.view import CallsView
from npu_notebook.ui.compare.view import CompareView
from npu_notebook.ui.job_report import save_for_job
from npu_notebook.ui.markup import printable
from npu_notebook.ui.memory.view import MemoryView
from npu_notebook.ui.parts import NO_OPERATOR, place, short_path
from npu_notebook.ui.profile.view import ProfileView
from npu_notebook.ui.view import View

_NAMED_ROWS = 5
_REPORTS: dict[str, tuple[Any, Callable[[Any], View]]] = {
    "memory_report": (MemoryResult, MemoryView),
    "profile": (Profile, ProfileView),
    "compare": (Comparison, CompareView),
}
"""By option: the result that each process sends, and its view."""


def run_and_report(args: argparse.Namespace) -> int:
    settings, report = _settings(args), _output(args.report)
    wanted = {option: path for option in _REPORTS if (path := _output(getattr(args, option)))}
    protection, journal, lookout = _protection(args, settings), Journal(), Lookout()
    with contextlib.ExitStack() as job:
        command = job.enter_context(_command(args))
        job.callback(journal.undo)
        if inherited():
            children.join()
        children.arm(journal, settings, transfer=not args.no_transfer, required=True)
        inbox = job.enter_context(collecting(Started, NotUploaded, *(_REPORTS[option][0] for option in wanted)))
        if protection:
            status = _in_a_trial(protection, command, lookout, inbox, job)
        else:
            status = job.enter_context(supervised(command, lookout.look_below))
        _sum_up(inbox, report, args, settings.shapes_only)
        if lookout.unreached:
            _say([UNREACHED, *_first_few([f"  {redact(each)}" for each in lookout.unreached])])
        for option, path in wanted.items():
            kind, view_of = _REPORTS[option]
            result = kind.merged(inbox.read(kind))
            if kind is MemoryResult:
                result.note_guesses(call_log().rows())
                if status or not inbox.is_whole:
                    result.mark_unfinished()
            elif not inbox.is_whole:
                result.finished = False
            if not args.quiet:
                view = view_of(result)
                _say([view.headline() if inbox.files(kind) else f"{view.headline()}. {NO_OPERATOR}"])
            _save(f"{option.removesuffix('_report')} report", result, view_of, path)
    return status if status >= 0 else die_by(-status)


def _protection(args: argparse.Namespace, settings: Settings) -> Protection | None:
    """With shapes only, the program's results are made up. Under `check`, it is in a view already."""
    if not settings.shapes_only or TRIAL_VARIABLE in os.environ:
        return None
    script = next((Path(word).resolve() for word in args.program[:2] if os.path.isfile(word)), None)
    return protect(project_of(Path.cwd().resolve(), script), args.writable or (), args.in_place)


def _in_a_trial(
    protection: Protection, command: list[str], lookout: Lookout, inbox: Inbox, job: contextlib.ExitStack
) -> int:
    with Trial(protection, command, Path.cwd().resolve(), ours=inboxes()) as trial:
        os.set_inheritable(trial.channel, True)
        status = job.enter_context(supervised(trial.command, lookout.look_below, os.environ | trial.variables))
        outcome = trial.outcome()
    lines = [str(disk_is_full())] if outcome.disk_full else []
    if outcome.refused:
        lines.append(about_refused(outcome.refused))
    if protection.mechanism != "in place":
        lines.append("with shapes only, all that the program wrote was thrown away")
    lines += _first_few([f"  not replaced or removed: {short_path(path)}" for path in outcome.changed])
    repositories = dict.fromkeys(upload.repository for upload in inbox.read(NotUploaded))
    _say([*lines, *(f"nothing was uploaded to {name}" for name in repositories)])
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
    elif is_launcher(program[0]):
        yield launcher_command(program)
    else:
        yield python_command(program)


def _name_call(call: Any) -> str:
    line = f"  {call.status}: {call.api} at {place(call.cell, call.file, call.line)}"
    is_operator = "::" in call.api
    return f"{line}: {call.note}" if is_operator else line


def _sum_up(inbox: Inbox, report: str | None, args: argparse.Namespace, shapes_only: bool) -> None:
    def view_of(result: CallReport) -> CallsView:
        view = CallsView(result.calls, emulated=result.emulated, dropped=result.dropped)
        view.shapes_only = shapes_only
        return view

    started = next(iter(inbox.read(Started)), None)
    result = CallReport(call_log().rows(), started is None or started.emulated, call_log().dropped)
    view = view_of(result)
    if started:
        label = " (emulated)" if view.emulated else ""
        lines = [
            *started.notes,
            f"{view.summary_text() or 'no call intercepted'} on the {started.backend} backend{label}",
        ]
    else:
        lines = ["the transfer never started, so no call was intercepted"]
    urgent = [_name_call(call) for call in view.ordered if call.status in ("unsupported", "approximate")]
    if not (args.quiet or (args.no_transfer and not result.calls)):  # ported code has rows only for limits
        _say([*lines, *_first_few(urgent, ", which --report lists")])
    if not inbox.is_whole:
        _say([f"this is not complete. {LOST}"])
    if report:
        _save("report", result, view_of, report)


def _first_few(lines: list[str], hint: str = "") -> list[str]:
    if len(lines) <= _NAMED_ROWS:
        return lines
    return [*lines[:_NAMED_ROWS], f"  and {len(lines) - _NAMED_ROWS:,} more{hint}"]


def _save(name: str, result: Any, view_of: Callable[[Any], View], path: str) -> None:
    try:
        _say([f"the {name} is in {save_for_job(result, view_of, path)}"])
    except InputError as error:  # which must not hide the program's own exit status
        _say([str(error)])


def _say(lines: list[str]) -> None:
    prefix = "npu-notebook" if (rank := current_rank()) is None else f"npu-notebook, rank {rank}"
    with contextlib.suppress(OSError):
        sys.stderr.write("".join(printable(f"{prefix}: {line}") + "\n" for line in lines))
