"""Collectives where only the first and the last rank run. An absent rank gives what the last one in its group gives.

Each group's backends have one member, and the two ranks swap their small tensors through files.
"""

import atexit
import collections
import functools
import linecache
import os
import pickle
import re
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only

from npu_notebook.backends.emulator.hccl import group as hccl
from npu_notebook.calllog.sites import is_user_file
from npu_notebook.files import write_atomically
from npu_notebook.handover import TWO_RANKS_VARIABLE
from npu_notebook.journal import Journal

_RANK = r"""rank\w*(?:\(\))?(?:["']?\])?\)?"""
_AN_END = r"(?:0|-1|[\w.]*(?:world|size)[\w.]*(?:\(\))? *- *1)\b(?! *[-+*/])"
_ONE_RANK = re.compile(
    rf"{_RANK} *(?:%|(?:[=!]=|[<>]=?) *(?![ =]|{_AN_END})|in [(\[{{](?!(?:{_AN_END},? *)+[)\]}}]))"
    rf"|(?:[a-z_)\]]|(?<!-)[1-9]\d*) *[=!]= *[\w.]*rank\b|[\w\])]\[[\w.]*rank\]",
    re.IGNORECASE,
)
"""A comparison of the rank with anything but the first or the last, or a table with a row for each rank."""
# By the number of a ReduceOp: SUM, AVG, PRODUCT, MIN and MAX.
_REDUCTIONS = (torch.sum, lambda each, dim: each.sum(dim) / len(each), torch.prod, torch.amin, torch.amax)
_counts = collections.Counter[str]()


def are_absent() -> bool:
    return TWO_RANKS_VARIABLE in os.environ


def install(journal: Journal) -> None:
    c10d: Any = dist.distributed_c10d

    class Alone(c10d.ProcessGroupGloo):
        def __init__(self, store: Any, rank: int, size: int, *more: Any, **options: Any) -> None:
            super().__init__(dist.HashStore(), 0, 1, *more, **options)

    make = hccl.make_backend
    journal.set(c10d, "ProcessGroupGloo", Alone)
    journal.set(hccl, "make_backend", lambda store, rank, size, timeout: make(dist.HashStore(), 0, 1, timeout))


def give_up(why: str) -> NoReturn:
    """The launcher then starts all ranks."""
    import posix

    write_atomically(_folder() / f"why-{os.getpid()}", why.encode())
    posix._exit(1)


def swapped(name: str, group: Any, mine: Any) -> list[Any]:
    """What each rank of the group gives, in their order. Tensors come on the CPU."""
    _look_for_special_ranks()
    group, mine = dist.ProcessGroup.unbox(group), tree_map_only(torch.Tensor, lambda each: each.detach().cpu(), mine)
    members = dist.get_process_group_ranks(dist.distributed_c10d._resolve_process_group(group.group_name))
    me, last = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]) - 1
    given = {me: mine}
    if (other := last - me) in members:
        _counts[key := str(hash(tuple(members)))] += 1
        write_atomically(_folder() / f"{key}-{_counts[key]}-{me}", pickle.dumps((name, mine)))
        their_name, given[other] = _wait_for(_folder() / f"{key}-{_counts[key]}-{other}", other)
        if their_name != name:
            give_up("they make other collective calls")
    return [given.get(rank, given[max(given)]) for rank in members]


def _wait_for(file: Path, other: int) -> Any:
    while not file.exists():
        if (_folder() / f"ended-{other}").exists() and not file.exists():
            give_up("they make other collective calls")
        time.sleep(0.002)
    content = pickle.loads(file.read_bytes())
    file.unlink()
    return content


def deliver(name: str, outputs: Any, everyones: list[Any], group: Any, rest: tuple[Any, ...]) -> None:
    """`everyones` has each rank's inputs, and `rest` the operator's arguments after the group."""
    rank, size, targets = dist.ProcessGroup.unbox(group).rank(), len(everyones), tree_leaves(outputs)
    inputs = [tree_leaves(each) for each in everyones]
    if name in ("broadcast_", "scatter_"):
        if not inputs[rest[0]] or (
            name == "broadcast_" and inputs[rest[0]][0].dtype == torch.uint8 and _is_absent(group, rest[0])
        ):
            give_up("a rank between them sends its own data")
        results = inputs[rest[0]] if name == "broadcast_" else [inputs[rest[0]][rank]]
    elif "reduce" in name:
        if (kind := rest[0].op()) >= len(_REDUCTIONS):
            give_up("they use a rare reduction")
        results = [_REDUCTIONS[kind](torch.stack(each), 0) for each in zip(*inputs, strict=True)]
        if name == "reduce_scatter_":
            results = [results[rank]]
        elif "scatter" in name:
            results = [each.flatten().chunk(size)[rank] for each in results]
    elif name in ("allgather_", "gather_"):
        results = [each[0] for each in inputs][: len(targets)]
    elif name in ("_allgather_base_", "allgather_into_tensor_coalesced_"):
        results = [torch.stack(each) for each in zip(*inputs, strict=True)]
    elif name == "alltoall_":
        results = [each[rank] for each in inputs]
    elif name == "alltoall_base_" and not (rest[0] or rest[1]):
        results = [torch.cat([each[0].chunk(size)[rank] for each in inputs])]
    else:
        give_up("they send each other parts of unequal sizes")
    for target, result in zip(targets, results, strict=True):
        if target.numel() != result.numel():
            give_up("they send each other parts of unequal sizes")
        target.detach().copy_(result.to(target.dtype).view(target.shape))


def _is_absent(group: Any, index: int) -> bool:
    named = dist.distributed_c10d._resolve_process_group(dist.ProcessGroup.unbox(group).group_name)
    return dist.get_global_rank(named, index) not in (0, int(os.environ["WORLD_SIZE"]) - 1)


@functools.cache
def _folder() -> Path:
    folder = Path(os.environ[TWO_RANKS_VARIABLE])
    atexit.register((folder / f"ended-{os.environ['RANK']}").touch)
    return folder


@functools.cache
def _look_for_special_ranks() -> None:
    _folder()
    files = {vars(each).get("__file__") for each in list(sys.modules.values()) if type(each) is type(sys)}
    for file in (each for each in files if isinstance(each, str) and each.endswith(".py") and is_user_file(each)):
        if any(_ONE_RANK.search(line) for line in linecache.getlines(file)):
            give_up(f"{os.path.basename(file)} singles out a rank between them")
