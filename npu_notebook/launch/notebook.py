"""Runs cells in order and prints their results: `python -m npu_notebook.launch.notebook CELLS.json NOTEBOOK [args]`."""

import contextlib
import json
import os
import sys
import traceback
from pathlib import Path

from npu_notebook.calllog.sites import is_user_file, locate, shown
from npu_notebook.folders import HeldFolder
from npu_notebook.launch.own_lines import WithoutOurFeatures
from npu_notebook.places import Place, Site
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import FailedCell, Incident
from npu_notebook.redaction import redact


def main(cells: list[str], profile_folder: str) -> int:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(
        config=config, ipython_dir=profile_folder, colors="neutral" if sys.stdout.isatty() else "nocolor"
    )
    shell.enable_gui = lambda gui=None: None  # type: ignore[method-assign]  # for %matplotlib: there is no window
    import torch  # noqa: F401  which switches the transfer on, before a first cell of `!nvidia-smi`

    without_ours = WithoutOurFeatures()
    if is_trial := outbox().wants(FailedCell):
        without_ours.install(shell)
    for number, typed in enumerate(cells, 1):
        cell = without_ours.prepared(typed) if is_trial else typed
        error = (result := shell.run_cell(cell, store_history=True)).error_in_exec
        if isinstance(error, SystemExit | KeyboardInterrupt):
            outbox().send(Incident("exited", Site(Place(number))))
            raise error
        if failure := result.error_before_exec or error:
            if not is_trial:
                return 1
            _report(failure, number)
    return 0


def _report(error: BaseException, number: int) -> None:
    """An ancestor that collects the failures wants the later cells to run too."""
    place = Place(number, "", error.lineno or 1 if isinstance(error, SyntaxError) else 1)
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_user_file(frame.f_code.co_filename):
            left_at = locate(frame).place  # a frame may have gone on since, into a `finally`
            place = left_at._replace(line=(left_at.line or 1) + line - frame.f_lineno)
    summary = shown(f"{type(error).__name__}: {error}".partition("\n")[0])
    text = redact("".join(traceback.format_exception(error)))
    outbox().send(FailedCell(Site(place), summary, text))


if __name__ == "__main__":
    os.environ.setdefault("MPLBACKEND", "agg")
    sources = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    del sys.argv[:2]
    sys.path[:1] = [os.path.dirname(os.path.realpath(sys.argv[0])), ""]  # as in a kernel, `%cd` changes the second
    with contextlib.closing(HeldFolder("ipython")) as folder:  # the user's own holds their history
        status = main(sources, str(folder.path))
    sys.exit(status)
