"""`torch.npu`'s graphs: the operators of a capture are noted, and run again on the same tensors at each replay."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_leaves

__all__ = ["NPUGraph", "graph", "graph_pool_handle", "is_current_stream_capturing", "make_graphed_callables"]

_pools = itertools.count(1)
_NOT_NOW = "That is not allowed during NPU graph capture. (emulated)"


class _Capture(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, Any, Any, Any]] = []
        self.before: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = {**dict(zip((each.name for each in op._schema.arguments), args, strict=False)), **kwargs}
        if _makes_the_host_wait(op, given):
            raise RuntimeError(f"{op.name()} makes the host wait for a value. {_NOT_NOW}")
        written = [
            given.get(each.name) for each in op._schema.arguments if each.alias_info and each.alias_info.is_write
        ]
        self.keep(written)
        result = op(*args, **kwargs)
        if _on_device(result or written if isinstance(result, list | tuple | None) else result) and not (
            op.is_view or torch.Tag.inplace_view in op.tags
        ):
            self.steps.append((op, args, kwargs, result))
        return result

    def keep(self, written: Any) -> None:
        for tensor in _on_device(written):
            if id(tensor) not in self.before:
                self.before[id(tensor)] = tensor, tensor.clone()


def _makes_the_host_wait(op: Any, given: dict[str, Any]) -> bool:
    """For a value, or for a size that depends on values."""
    name, tensors = op.name(), _on_device(given)
    if name in ("aten::_to_copy", "aten::copy_"):
        source = given["src" if "src" in given else "self"]
        target = given["self"].device if "src" in given else given.get("device") or source.device
        return source.device.type == "npu" and target.type == "cpu" and not given.get("non_blocking")
    if name.startswith("aten::index"):
        return name == "aten::index.Tensor" and any(each.dtype == torch.bool for each in _on_device(given["indices"]))
    is_sized_by_values = torch.Tag.dynamic_output_shape in op.tags and given.get("output_size") is None
    return bool(tensors) and (is_sized_by_values or torch.Tag.data_dependent_output in op.tags)


def record_apart(work: Callable[[], None], written: list[torch.Tensor]) -> None:
    """Call it before work that is no operator, such as a Triton kernel."""
    for capture in (mode for mode in _get_current_dispatch_mode_stack() if isinstance(mode, _Capture)):
        with torch._C._DisableTorchDispatch():
            capture.keep(written)
        capture.steps.append((work, (), {}, None))


def refuse_to_wait() -> None:
    if is_current_stream_capturing():
        raise RuntimeError(f"The host cannot wait for the NPU now. {_NOT_NOW}")


def _on_device(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor) and leaf.device.type == "npu"]


class NPUGraph:
    _capture: _Capture | None = None

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        self._capture = _Capture().__enter__()

    def capture_end(self) -> None:
        """A capture does no work on the chip, so what it changed here is put back."""
        capture = self._captured()
        capture.__exit__(None, None, None)
        while capture.before:
            tensor, old = capture.before.popitem()[1]
            if tensor.shape == old.shape:
                tensor.data.copy_(old)

    def replay(self) -> None:
        with torch.inference_mode(), torch.autocast("npu", enabled=False), torch._C._AutoDispatchBelowADInplaceOrView():
            for op, args, kwargs, result in self._captured().steps:
                for old, new in zip(_on_device(result), _on_device(op(*args, **kwargs)), strict=True):
                    old.copy_(new)

    def reset(self) -> None:
        self._capture = None

    def pool(self) -> tuple[int, int]:
        return 0, id(self)

    def _captured(self) -> _Capture:
        if self._capture is None:
            raise RuntimeError("Called NPUGraph without a preceding successful capture.")
        return self._capture


class graph:
    def __init__(self, npu_graph: NPUGraph, *args: Any, **kwargs: Any) -> None:
        self.npu_graph = npu_graph

    def __enter__(self) -> None:
        self.npu_graph.capture_begin()

    def __exit__(self, *error: object) -> None:
        self.npu_graph.capture_end()


def graph_pool_handle() -> tuple[int, int]:
    return 0, next(_pools)


def is_current_stream_capturing() -> bool:
    return any(isinstance(mode, _Capture) for mode in _get_current_dispatch_mode_stack())


def make_graphed_callables(callables: Any, sample_args: Any, *args: Any, **kwargs: Any) -> Any:
    """The callables themselves: a graph would compute the same, and only its speed would differ."""
    return callables
