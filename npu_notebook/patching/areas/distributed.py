"""The names of NCCL in torch.distributed, and what NCCL does that HCCL does not."""

import sys
from typing import Any

import torch

from npu_notebook.calllog.record import record
from npu_notebook.catalog.rules import RULES, Rule
from npu_notebook.catalog.rules.distributed import REDUCTIONS
from npu_notebook.catalog.versions import numbers
from npu_notebook.journal import Journal
from npu_notebook.patching.device_checks.names import named
from npu_notebook.patching.engine.specials import installs, replaces
from npu_notebook.patching.engine.wrappers import Function

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


@replaces("torch.distributed.init_process_group")
def init_process_group(original: Function, *args: Any, **kwargs: Any) -> None:
    """torch makes the subgroups of a group that has a `device_id` by splitting it, as NCCL can and HCCL cannot."""
    __tracebackhide__ = True
    if numbers(torch.__version__) < (2, 7):  # which takes only CUDA's
        kwargs.pop("device_id", None)
    original(*args, **kwargs)
    world: Any = torch.distributed.group.WORLD
    if (device := world.bound_device_id) and not world._get_backend(device).supports_splitting:
        world.bound_device_id = None


@replaces("torch.distributed.get_backend", records=True)
def get_backend(original: Function, *args: Any, **kwargs: Any) -> Any:
    name = original(*args, **kwargs)
    return named("hccl", "nccl") if name == "hccl" else name


@replaces("torch.distributed.is_nccl_available")
def is_nccl_available(original: Function) -> bool:
    return torch.distributed.is_available()


@replaces(*(f"torch.distributed.ProcessGroup.{name}" for name in REDUCTIONS.split()), records=True)
def reduce(original: Function, group: Any, *args: Any, **kwargs: Any) -> Any:
    """An average of integers becomes a sum and a division that rounds toward zero, as in NCCL."""
    __tracebackhide__ = True
    options: Any = args[-1] if args else None
    if getattr(options, "reduceOp", None) is None or options.reduceOp != torch.distributed.ReduceOp.AVG:
        return original(group, *args, **kwargs)
    results = args[0] if isinstance(args[0], list) else [args[0]]
    if not all(each.device.type == "npu" and each.dtype in _INTEGERS for each in results):
        return original(group, *args, **kwargs)
    record(RULES[f"torch.distributed.ProcessGroup.{original.__name__}"], "op", "AVG", "SUM")
    options.reduceOp = torch.distributed.ReduceOp.SUM
    try:
        work = original(group, *args, **kwargs)
    finally:
        options.reduceOp = torch.distributed.ReduceOp.AVG
    if work is not None:
        work.wait()
    if getattr(options, "rootRank", group.rank()) == group.rank():
        for each in results:
            each.div_(group.size(), rounding_mode="trunc")
    return work


class ProcessGroupHCCL:
    """For code that builds `ProcessGroupNCCL.Options()`. Without a chip the options have no effect."""

    class Options:
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream = is_high_priority_stream


@installs("torch.distributed.ProcessGroupNCCL")
def install_process_group(journal: Journal, rule: Rule, owner: Any, name: str) -> None:
    real = getattr(getattr(sys.modules.get("torch_npu._C"), "_distributed_c10d", None), "ProcessGroupHCCL", None)
    for module in (owner, *filter(None, [vars(owner).get("distributed_c10d")])):
        journal.set(module, name, real or ProcessGroupHCCL)
