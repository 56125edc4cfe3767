"""Collectives on large tensors move nothing, and a value that one rank never computed is unknown on all."""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only

from npu_notebook.backends.emulator import shapes
from npu_notebook.backends.untraced import hide_from_dynamo
from npu_notebook.journal import Journal
from npu_notebook.patching.shapes_only import absent_ranks

_IN_PLACE = ("allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_")
_OUTPUT_THEN_INPUT = (
    *("_allgather_base_", "_reduce_scatter_base_", "allgather_", "allgather_coalesced_"),
    *("allgather_into_tensor_coalesced_", "alltoall_", "alltoall_base_", "gather_", "reduce_scatter_"),
    *("reduce_scatter_tensor_coalesced_", "scatter_"),
)
_BELOW = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)


def install(journal: Journal) -> None:
    """At this dispatch key the calls that DDP makes from C++ are seen too."""
    if not dist.is_available():
        return
    library = torch.library.Library("c10d", "IMPL")
    journal.on_undo(library._destroy)
    kernels: dict[Any, tuple[str, ...]] = {
        _collective: (*_IN_PLACE, *_OUTPUT_THEN_INPUT),
        _between_two: ("send", "recv_"),
    }
    if absent_ranks.are_absent():
        absent_ranks.install(journal)
        kernels = {
            _for_all_ranks: kernels[_collective],
            _needing_all: ("send", "recv_", "recv_any_source_"),
            _barrier: ("barrier",),
        }
    for kernel, names in kernels.items():
        hide_from_dynamo(kernel.__code__)
        for name in names:
            library.impl(name, functools.partial(kernel, name), "BackendSelect", with_keyset=True)


def _collective(name: str, keys: Any, *args: Any, **kwargs: Any) -> Any:
    count = 1 if name in _IN_PLACE else 2
    tensors, group, rest = args[:count], args[count], args[count + 1 :]
    every = tree_leaves(tensors)
    if not every or any(tensor.layout != torch.strided for tensor in every):
        return _run(name, keys, args, kwargs)
    # All ranks must take the same path, whatever each of them holds.
    facts = [any(map(shapes.is_large, every)), any(map(shapes.is_unknown, tree_leaves(tensors[-1])))]
    with shapes.computing() as nested:
        if nested:
            return _run(name, keys, args, kwargs)
        agreed = torch.tensor(facts, dtype=torch.int32, device=every[0].device)
        dist.ProcessGroup.unbox(group).allreduce([agreed]).wait()
        large, unknown = agreed.tolist()
        if large:
            rest = ([], [], *rest[2:]) if name == "alltoall_base_" else rest
            _wait(_run(name, keys, (*_shrunk(name, tensors), group, *rest), kwargs))  # for the backend's own checks
            result = _completed(name, tensors[0])
        else:
            result = _wait(_run(name, keys, args, kwargs))
    for tensor in tree_leaves(tensors[0]) if large or unknown else ():
        shapes.mark_unknown(tensor, filled=not large and tensor.untyped_storage().nbytes() <= shapes.SMALL_BYTES)
    return result


def _for_all_ranks(name: str, keys: Any, *args: Any, **kwargs: Any) -> Any:
    count = 1 if name in _IN_PLACE else 2
    tensors, group, rest = args[:count], args[count], args[count + 1 :]
    every = tree_leaves(tensors)
    if any(tensor.layout != torch.strided for tensor in every):
        absent_ranks.give_up("they send each other sparse tensors")
    large = any(map(shapes.is_large, tree_leaves(tensors[-1])))
    unknown = any(map(shapes.is_unknown, tree_leaves(tensors[-1])))
    with shapes.computing():
        if "reduce" in name and every:  # for the backend's own checks
            _wait(_run("allreduce_", keys, ([every[0].new_empty(0)], group, rest[0], None), {}))
        given = absent_ranks.swapped(name, group, (large, unknown, None if large else tensors[-1]))
        large, unknown = (any(each[index] for each in given) for index in range(2))
        large = large or any(map(shapes.is_large, tree_leaves(tensors[0])))
        if not large:
            absent_ranks.deliver(name, tensors[0], [each[2] for each in given], group, rest)
    for tensor in tree_leaves(tensors[0]) if large or unknown else ():
        shapes.mark_unknown(tensor, filled=not large and tensor.untyped_storage().nbytes() <= shapes.SMALL_BYTES)
    return _completed(name, tensors[0])


def _barrier(name: str, keys: Any, tensor: torch.Tensor, group: Any, *args: Any, **kwargs: Any) -> Any:
    absent_ranks.swapped(name, group, None)
    return _completed(name, [])


def _needing_all(name: str, keys: Any, *args: Any, **kwargs: Any) -> None:
    absent_ranks.give_up("they send to each other in turn, as the stages of a pipeline do")


def _between_two(name: str, keys: Any, tensors: list[torch.Tensor], *args: Any, **kwargs: Any) -> Any:
    """The receiver cannot ask the sender, so it takes all floats for unknown."""
    large = any(map(shapes.is_large, tensors))
    with shapes.computing():
        work = _run(name, keys, ([each.new_zeros(1) for each in tensors] if large else tensors, *args), kwargs)
    for tensor in tensors if name == "recv_" else ():
        if large or tensor.is_floating_point():
            shapes.mark_unknown(tensor)
    return work


def _shrunk(name: str, tensors: tuple[Any, ...]) -> Any:
    """Empty tensors of the same dtypes. Where the sizes must differ by the number of ranks, they keep that ratio."""
    if name in ("_allgather_base_", "_reduce_scatter_base_"):
        least = max(min(tensor.numel() for tensor in tensors), 1)
        return tuple(tensor.new_zeros(-(-tensor.numel() // least)) for tensor in tensors)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.new_empty(0), tensors)


def _run(name: str, keys: Any, args: Any, kwargs: Any) -> Any:
    return getattr(torch.ops.c10d, name).default.redispatch(keys & _BELOW, *args, **kwargs)


def _wait(result: Any) -> Any:
    work = result[-1] if isinstance(result, tuple) else result
    if work is not None:
        dist.Work.unbox(work).wait()
    return result


def _completed(name: str, outputs: Any) -> Any:
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result(tree_leaves(outputs))
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()  # type: ignore[attr-defined]
    return (outputs, work) if len(getattr(torch.ops.c10d, name).default._schema.returns) == 2 else work
