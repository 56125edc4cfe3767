"""What the optimizers share: float32 state, and the loop over the groups."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

Group = dict[str, Any]
Tensors = list[Tensor]

# apex's kernels need no temporary tensors. Ours do, so a step updates only this many elements at a time.
BATCH_ELEMENTS = 2**24


class Optimizer(torch.optim.Optimizer):
    """Like apex's kernels, this computes in float32 whatever the parameters' dtype."""

    set_grad_none = True
    """Whatever its value, apex sets the gradients to None, because torch 2's `zero_grad` does."""
    master_weights = False

    def __getstate__(self) -> dict[str, Any]:
        options = {name: value for name, value in vars(self).items() if isinstance(value, bool)}
        return {**super().__getstate__(), **options}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """torch casts the state to each parameter's dtype, which would round it, so it is read again."""
        super().load_state_dict(state_dict)
        for saved, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for key, param in zip(saved["params"], group["params"], strict=True):
                for name, value in state_dict["state"].get(key, {}).items():
                    if isinstance(value, Tensor) and value.is_floating_point():
                        self.state[param][name] = wide(value).to(param.device, copy=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            self._before_step()
            for group in self.param_groups:
                params = [each for each in group["params"] if each.grad is not None]
                self._before_group(group, params)
                for batch in _batches(params):
                    self._step_batch(group, batch)
        return loss

    def _step_batch(self, group: Group, params: Tensors) -> None:
        grads: list[Any] = [each.grad for each in params]
        if any(grad.is_sparse for grad in grads):
            raise RuntimeError(f"{type(self).__name__} does not support sparse gradients.")
        values = self._state("master", params, Tensor.clone) if self.master_weights else list(map(wide, params))
        self._update(group, params, values, list(map(wide, grads)))
        for param, value in zip(params, values, strict=True):
            if value is not param:
                param.copy_(value)

    def _state(self, name: str, params: Tensors, start: Callable[[Tensor], Tensor] = torch.zeros_like) -> Tensors:
        for param in params:
            state = self.state[param]
            state[name] = wide(state[name] if name in state else start(param))
        return [self.state[param][name] for param in params]

    def _before_step(self) -> None:
        pass

    def _before_group(self, group: Group, params: Tensors) -> None:
        """`params` are those of the group that have a gradient. There may be none."""

    def _update(self, group: Group, params: Tensors, values: Tensors, grads: Tensors) -> None:
        """Change `values`, and leave `grads` as they are."""
        raise NotImplementedError


def _batches(params: Tensors) -> Iterator[Tensors]:
    batch: Tensors = []
    elements = 0
    for param in params:
        if batch and elements + param.numel() > BATCH_ELEMENTS:
            yield batch
            batch, elements = [], 0
        batch.append(param)
        elements += param.numel()
    if batch:
        yield batch


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
