"""Tensors that had values before shapes only have the same values after it, even if the model was trained."""

import gc
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from npu_notebook.backends.emulator import shapes
from npu_notebook.backends.subclasses import plain_parts
from npu_notebook.journal import Journal
from npu_notebook.patching.shapes_only.wrapping import Function, guard


class _Earlier:
    """The device undoes what operators write. This also undoes `x.data = ...` and `self.buffer = ...`."""

    def __init__(self) -> None:
        self._data, self._members = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        for tensor in _all_of(torch.Tensor):
            self._keep_tensor(tensor)
        for module in _all_of(torch.nn.Module):
            self._keep_module(module)

    def _keep_tensor(self, tensor: torch.Tensor) -> None:
        with torch._C.DisableTorchFunction():
            if (
                next(plain_parts(tensor), None) is tensor
                and tensor.device.type in ("cpu", "npu")
                and not shapes.is_unknown(tensor)
            ):
                self._data[tensor] = tensor.data
                shapes.keep_values(tensor)
                if tensor.is_leaf and tensor.grad is not None and not shapes.is_unknown(tensor.grad):
                    shapes.keep_values(tensor.grad)

    def _keep_module(self, module: torch.nn.Module) -> None:
        self._members[module] = [dict(members.items()) for members in _members_of(module)]

    def apply(self, original: Function, module: torch.nn.Module, fn: Function, *args: Any, **kwargs: Any) -> Any:
        """Moves or casts the real values. A later model may be a mapped file, which must not be read."""
        if module not in self._members:
            return original(module, fn, *args, **kwargs)

        def with_values(tensor: torch.Tensor) -> Any:
            if shapes.is_unknown(tensor):
                return fn(tensor)
            with shapes.computing():
                return fn(tensor)

        self._put_members_back(module)
        for tensor in _tensors_of(module):
            shapes.put_values_back(tensor)
            self._put_data_back(tensor)
        result = original(module, with_values, *args, **kwargs)
        for tensor in _tensors_of(module):
            self._keep_tensor(tensor)
        self._keep_module(module)
        return result

    def put_back(self) -> None:
        shapes.put_values_back()
        for module in list(self._members):
            self._put_members_back(module)
        for tensor in list(self._data):
            self._put_data_back(tensor)
        for optimizer in _all_of(torch.optim.Optimizer):  # whose next step would pass made-up values on
            for parameter, state in list(getattr(optimizer, "state", {}).items()):
                if parameter in self._data and any(map(shapes.is_unknown, tree_leaves(state))):
                    del optimizer.state[parameter]
        self._data.clear()
        self._members.clear()

    def _put_members_back(self, module: torch.nn.Module) -> None:
        for now, before in zip(_members_of(module), self._members[module], strict=True):
            for name, tensor in list(now.items()):
                if name in before and shapes.is_unknown(tensor):
                    now[name] = before[name]

    def _put_data_back(self, tensor: torch.Tensor) -> None:
        if tensor in self._data:
            if shapes.is_unknown(tensor):
                tensor.data = self._data[tensor]
            if tensor.is_leaf and shapes.is_unknown(tensor.grad):
                tensor.grad = None


def install(journal: Journal) -> None:
    earlier = _Earlier()
    journal.on_undo(earlier.put_back)
    guard(journal, torch.nn.Module, "_apply", earlier.apply)


def _all_of(kind: type) -> list[Any]:
    return [value for value in gc.get_objects() if issubclass(type(value), kind)]


def _members_of(module: torch.nn.Module) -> list[dict[str, Any]]:
    return [vars(module).get(name, {}) for name in ("_parameters", "_buffers")]


def _tensors_of(module: torch.nn.Module) -> list[torch.Tensor]:
    return [tensor for members in _members_of(module) for _, tensor in members.items() if tensor is not None]
