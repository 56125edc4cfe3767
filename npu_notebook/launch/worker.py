"""What one rank does with a cell."""

import os
import signal
import sys
import traceback
from types import ModuleType
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from npu_notebook.calllog.cells import elsewhere
from npu_notebook.diagnostics.jobs.reporting import reported
from npu_notebook.launch.cell import read_job
from npu_notebook.launch.job import LOST_PEER, Ending, JobFolder
from npu_notebook.launch.pickling import definitions, send_value
from npu_notebook.redaction import redact
from npu_notebook.state import state


def run_rank(folder: JobFolder) -> None:
    rank = int(os.environ["RANK"])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the launcher's handler would make a stopped rank seem to fail
    with folder.output(rank).open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    try:
        with reported():
            ending = _run(folder, rank)
    except BaseException as error:
        quits = isinstance(error, SystemExit) and not error.code
        ending = Ending("finished") if quits else _failure(error)
    sys.stdout.flush()
    sys.stderr.flush()
    folder.end(rank, ending)
    if ending.status != "finished":
        _wait_to_be_stopped()
    if dist.is_initialized():
        dist.destroy_process_group()


def _wait_to_be_stopped() -> NoReturn:
    """The launcher gives the exit status of only the first rank that it finds gone, which must be one that died."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while True:
        signal.pause()


def _seed_afresh() -> None:
    """A fork copies these generators, which torchrun's ranks each seed for themselves. `random` does so by itself."""
    torch.default_generator.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _run(folder: JobFolder, rank: int) -> Ending:
    _seed_afresh()
    if state.backend is not None and state.backend.name != "cpu":
        state.backend.module.set_device(rank)
    main = sys.modules["__main__"] = ModuleType("__main__")
    cell = read_job(folder.job, vars(main))
    from_notebook = definitions(vars(main))
    exec(cell.statements, vars(main))
    value: Any = cell.value and eval(cell.value, vars(main))
    try:
        return Ending("finished", value=b"" if value is None else send_value(value, from_notebook))
    except Exception as error:  # pickling runs the user's code
        return Ending("finished", f"The value could not be sent back ({type(error).__name__}: {error}).")


def _failure(error: BaseException) -> Ending:
    below = error.__traceback__
    while below is not None and below.tb_frame.f_code.co_filename not in elsewhere:
        below = below.tb_next
    text = "".join(traceback.format_exception(type(error), error, below))
    for name, cell in elsewhere.items():
        text = text.replace(f'File "{name}"', f"Cell In[{cell.number}]")
    line = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    return Ending("failed", redact(line), redact(text), lost_peer=bool(LOST_PEER.search(str(error))))
