"""Shows the progress of long work: in a terminal, in a notebook and in a log. Short work shows nothing."""

import contextlib
import math
import sys
from collections.abc import Iterator
from time import monotonic
from typing import TextIO

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.2
_WIDTH = 120


class Progress:
    """It draws only inside `update`. A thread that draws would make it unsafe for the caller to fork."""

    def __init__(self, description: str, stream: TextIO, in_notebook: bool) -> None:
        self._description, self._stream, self._in_notebook = description, stream, in_notebook
        self._started = monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._shown = False

    def update(self, done: int = 0, total: int | None = None) -> None:
        """Call it as often as you like. With no total, only the time is shown. A log gets one line."""
        if monotonic() < self._due:
            return
        if not self._shown:
            self._start(counted=total is not None)
        self._bar.update(self._task, completed=done, total=total)
        is_terminal = self._bar.live.is_started
        if is_terminal:
            self._bar.refresh()
        else:
            with self._bar.console.capture() as drawn:
                self._bar.console.print(self._bar)
            print(drawn.get().rstrip(), end="\r" if self._in_notebook else "\n", file=self._stream, flush=True)
        self._due = monotonic() + (_REDRAW_SECONDS if is_terminal or self._in_notebook else math.inf)

    def close(self) -> None:
        """Take the line away, except from a log."""
        if not self._shown:
            return
        if self._bar.live.is_started:
            self._bar.stop()
        elif self._in_notebook:
            print(" " * _WIDTH, end="\r", file=self._stream, flush=True)

    def _start(self, counted: bool) -> None:
        from rich import progress
        from rich.console import Console

        # In a notebook rich would use a widget, which stays behind in the saved file and needs a front end.
        is_terminal = not self._in_notebook and self._stream.isatty()
        width = None if is_terminal else _WIDTH
        console = Console(file=self._stream, force_jupyter=False, force_terminal=is_terminal, width=width)
        columns: list[progress.ProgressColumn] = [progress.TextColumn("{task.description}", markup=False)]
        if counted and is_terminal:
            columns.append(progress.BarColumn())
        if counted:
            columns.append(progress.MofNCompleteColumn())
        self._bar = progress.Progress(
            *columns,
            progress.TimeElapsedColumn(),
            console=console,
            get_time=monotonic,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task(self._description)
        self._bar.tasks[0].start_time = self._started
        self._shown = True
        if is_terminal and not console.is_dumb_terminal:
            self._bar.start()
            console.show_cursor()  # a process that is killed could not show it again


@contextlib.contextmanager
def show_progress(description: str, in_notebook: bool = False) -> Iterator[Progress]:
    """Outside a notebook it writes to standard error, so that standard output stays the program's own."""
    progress = Progress(description, sys.stdout if in_notebook else sys.stderr, in_notebook)
    try:
        yield progress
    finally:
        progress.close()
