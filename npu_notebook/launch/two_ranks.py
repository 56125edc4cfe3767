"""With shapes only, torchrun starts the first and the last rank. If they cannot stand for the others, it starts all."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.handover import TWO_RANKS_VARIABLE
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.records.channel import inboxes, outbox
from npu_notebook.records.kinds import TwoRanks

_IN_A_NODE = 8


def install(journal: Journal) -> None:
    def patch(api: Any) -> None:
        journal.set(api, "launch_agent", functools.partial(_launch, api.launch_agent))

    when_imported(journal, "torch.distributed.launcher.api", patch)


def about_two_ranks(record: TwoRanks) -> str:
    if not record.why_not:
        return (
            f"Of the {record.ranks} ranks, only the first and the last ran. The others are taken to be like the last."
        )
    then = "So all of them ran." if record.all_ran else f"Give {MAX_DEVICES} ranks or fewer, and all of them will run."
    return f"Two of the {record.ranks} ranks could not stand for the others: {record.why_not}. {then}"


def _launch(launch: Any, config: Any, entrypoint: Any, args: Any, *more: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if (ranks := config.nproc_per_node) <= 2 or config.max_nodes > 1 or not isinstance(entrypoint, str):
        return launch(config, entrypoint, args, *more, **options)
    earlier = set(_records())
    with _as_first_and_last(ranks) as folder:
        try:
            result = launch(replace(config, nproc_per_node=2, max_restarts=0), entrypoint, args, *more, **options)
        except ChildFailedError:
            why = next((file.read_text(encoding="utf-8") for file in folder.glob("why-*")), "")
            if ranks > MAX_DEVICES:
                _tell(TwoRanks(ranks, why))
                raise
        else:
            _tell(TwoRanks(ranks))
            return result
    for file in set(_records()) - earlier:
        file.unlink(missing_ok=True)
    _tell(TwoRanks(ranks, why or "one of them failed", all_ran=True))
    return launch(replace(config, run_id=f"{config.run_id}-all"), entrypoint, args, *more, **options)


def _tell(record: TwoRanks) -> None:
    outbox().send(record)
    print(f"npu-notebook: {about_two_ranks(record)}", file=sys.stderr)


def _records() -> Iterator[Path]:
    """Those of other processes. A call log is left: its rows are true, and a parent may have read them."""
    for inbox in map(Path, inboxes()):
        files = (*inbox.glob("*/*.records"), *inbox.glob("kernel-*"))
        yield from (each for each in files if each.parent.name != "Call" and not each.stem.endswith(f"-{os.getpid()}"))


@contextlib.contextmanager
def _as_first_and_last(ranks: int) -> Iterator[Path]:
    """Gives the folder through which the two talk."""
    from torch.distributed.elastic.agent.server import local_elastic_agent as agent

    start, journal = agent.start_processes, Journal()
    local = ranks if ranks <= MAX_DEVICES else _IN_A_NODE

    def start_renumbered(*, args: dict[int, Any], envs: dict[int, dict[str, str]], **options: Any) -> Any:
        for index, rank in enumerate((0, ranks - 1)):
            numbers = {
                **dict.fromkeys(("RANK", "ROLE_RANK"), rank),
                **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), ranks),
                "LOCAL_RANK": rank % local,
                "LOCAL_WORLD_SIZE": local,
                "GROUP_RANK": rank // local,
                "GROUP_WORLD_SIZE": -(-ranks // local),
            }
            envs[index] |= {name: str(number) for name, number in numbers.items()} | {TWO_RANKS_VARIABLE: folder}
            renumbered = {f"--local-rank={index}": f"--local-rank={rank % local}"}
            args[index] = tuple(renumbered.get(each, each) for each in args[index])
        return start(args=args, envs=envs, **options)

    with tempfile.TemporaryDirectory() as folder:
        journal.set(agent, "start_processes", start_renumbered)
        try:
            yield Path(folder)
        finally:
            journal.undo()
