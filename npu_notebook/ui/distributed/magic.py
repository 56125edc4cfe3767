"""`%%npu_distributed`."""

from __future__ import annotations

import keyword
import time
from argparse import Namespace
from typing import TYPE_CHECKING

from IPython.core.magic import cell_magic, magics_class
from IPython.core.magic_arguments import argument
from IPython.display import display

from npu_notebook.errors import InputError, RankError
from npu_notebook.state import state
from npu_notebook.ui.distributed.view import RanksView
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.markup import printable
from npu_notebook.ui.view import in_kernel

if TYPE_CHECKING:
    from npu_notebook.launch.ranks import Rank


class _Stream:
    """In a notebook, one output that is redrawn with a block for each rank. In a terminal, lines with their rank."""

    def __init__(self) -> None:
        self._handle = (
            display({"text/plain": "Starting the ranks…"}, raw=True, display_id=True) if in_kernel() else None
        )
        self._drawn: list[Rank] = []
        self._drawn_at = 0.0

    def __call__(self, ranks: list[Rank], lines: list[tuple[int, str]]) -> None:
        if self._handle is None:
            print("".join(printable(f"[rank {rank}] {line}") + "\n" for rank, line in lines), end="", flush=True)
            return
        ended = all(rank.status != "running" for rank in ranks)
        if ranks != self._drawn and (ended or time.monotonic() - self._drawn_at > 0.25):
            self._drawn, self._drawn_at = ranks, time.monotonic()
            self._handle.update(RanksView(ranks))

    def end_with(self, view: RanksView) -> None:
        """In one step, so that an interrupt cannot leave the output empty."""
        if self._handle is None:
            display(view)
        else:
            self._handle.update(view)

    def clear(self) -> None:
        if self._handle is not None:
            self._handle.update({"text/plain": ""}, raw=True)

    def clear_if_unused(self) -> None:
        if not self._drawn:
            self.clear()


@magics_class
class DistributedMagics(NpuMagics):
    @cell_magic
    @arguments(
        argument("--nproc", "-n", type=int, metavar="N", help="how many ranks to start (default: one for each device)"),
        argument("--timeout", type=float, metavar="SECONDS", help="stop the ranks after this time"),
        argument("--out", metavar="NAME", help="store the ranks' results in this variable, as a list"),
    )
    def npu_distributed(self, args: Namespace, cell: str) -> RanksView:
        """Run the cell on several ranks, as torchrun would run a script.

        The cell may use the notebook's functions, classes and values: each rank gets a copy. Each rank's device
        is already set. The cell's last expression is the rank's result, with NPU tensors moved to the CPU.

        Example::

            %%npu_distributed --nproc 2 --out totals
            import torch.distributed as dist
            dist.init_process_group("nccl")
            total = torch.ones(1, device="cuda")
            dist.all_reduce(total)
            total.item()
        """
        from npu_notebook.launch.cell import Cell
        from npu_notebook.launch.ranks import run_on_ranks

        if args.out is not None and (not args.out.isidentifier() or keyword.iskeyword(args.out)):
            raise InputError(f"{args.out!r} cannot be a variable's name. Give one such as results.")
        count = args.nproc if args.nproc is not None else state.backend.module.device_count() if state.backend else 1
        stream = _Stream()
        try:
            body = self.body(cell)
            outcome = run_on_ranks(Cell(body.statements, body.value), self.shell.user_ns, count, args.timeout, stream)
        finally:
            stream.clear_if_unused()
            self.shell.user_ns.pop(args.out, None)  # or, after a failure, an earlier run's values would pass for new
        view = RanksView(outcome.ranks, outcome.culprit, streamed=not in_kernel())
        if not (outcome.culprit or outcome.cut_short):
            self.shell.user_ns.update({args.out: view.values} if args.out else {})
            stream.clear()
            return view
        stream.end_with(view)
        if outcome.cut_short == "interrupt":
            raise KeyboardInterrupt("The ranks have been stopped.")
        if outcome.culprit is None:
            raise RankError(f"The ranks did not finish within the timeout of {args.timeout:g} s, and were stopped.")
        raise RankError(f"rank {outcome.culprit.rank} {outcome.culprit.status}: {outcome.culprit.error}")
