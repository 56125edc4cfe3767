"""apex's FusedSGD."""

from typing import Any

import torch
from torch.optim.optimizer import required

from ._base import Group, Optimizer, Tensors

__all__ = ["FusedSGD"]


class FusedSGD(Optimizer):
    def __init__(
        self,
        params: Any,
        lr: Any = required,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        wd_after_momentum: bool = False,
        materialize_master_grads: bool = True,
        set_grad_none: bool = False,
    ) -> None:
        """`materialize_master_grads` acts only under `apex.amp`."""
        if (lr is not required and lr < 0) or momentum < 0 or weight_decay < 0:
            raise ValueError("lr, momentum and weight_decay cannot be negative.")
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("Nesterov momentum needs a momentum above 0, and no dampening.")
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, {**defaults, "nesterov": nesterov})
        self.wd_after_momentum, self.set_grad_none = wd_after_momentum, set_grad_none

    def _before_group(self, group: Group, params: Tensors) -> None:
        """apex starts the momentum of the whole group when its last parameter has none yet."""
        self._starts = bool(params) and "momentum_buffer" not in self.state.get(params[-1], ())

    def _update(self, group: Group, params: Tensors, values: Tensors, grads: Tensors) -> None:
        momentum, decay = group["momentum"], group["weight_decay"]
        if decay and not self.wd_after_momentum:
            grads = list(torch._foreach_add(grads, values, alpha=decay))
        if momentum:
            buffers = self._state("momentum_buffer", params)
            if self._starts:
                torch._foreach_zero_(buffers)
            torch._foreach_mul_(buffers, momentum)
            torch._foreach_add_(buffers, grads, alpha=1 if self._starts else 1 - group["dampening"])
            grads = list(torch._foreach_add(grads, buffers, alpha=momentum)) if group["nesterov"] else buffers
        if decay and self.wd_after_momentum:
            grads = list(torch._foreach_add(grads, values, alpha=decay))
        torch._foreach_add_(values, grads, alpha=-group["lr"])
