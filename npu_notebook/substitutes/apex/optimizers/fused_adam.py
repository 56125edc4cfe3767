"""apex's FusedAdam."""

from typing import Any

import torch

from ..._core.choice import refuse
from ._base import Group, Optimizer, Tensors

__all__ = ["FusedAdam"]


class FusedAdam(Optimizer):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        set_grad_none: bool = True,
        capturable: bool = False,
        master_weights: bool = False,
    ) -> None:
        """`capturable` prepares for CUDA graphs, and is no part of the result."""
        refuse(amsgrad=amsgrad)
        defaults = {"lr": lr, "bias_correction": bias_correction, "betas": betas, "eps": eps}
        super().__init__(params, {**defaults, "weight_decay": weight_decay})
        self.adam_w_mode, self.set_grad_none, self.master_weights = bool(adam_w_mode), set_grad_none, master_weights

    def _before_group(self, group: Group, params: Tensors) -> None:
        """Unlike torch, apex counts the steps for a whole group, also when nothing in it has a gradient."""
        group["step"] = group.get("step", 0) + 1

    def _update(self, group: Group, params: Tensors, values: Tensors, grads: Tensors) -> None:
        torch._foreach_add_(values, self._direction(group, params, values, grads), alpha=-group["lr"])

    def _direction(self, group: Group, params: Tensors, values: Tensors, grads: Tensors) -> Tensors:
        (beta1, beta2), decay, step = group["betas"], group["weight_decay"], group["step"]
        if decay and not self.adam_w_mode:
            grads = list(torch._foreach_add(grads, values, alpha=decay))
        means, squares = self._state("exp_avg", params), self._state("exp_avg_sq", params)
        torch._foreach_mul_(means, beta1)
        torch._foreach_add_(means, grads, alpha=1 - beta1 if group.get("grad_averaging", True) else 1)
        torch._foreach_mul_(squares, beta2)
        torch._foreach_addcmul_(squares, grads, grads, 1 - beta2)
        first, second = (1 - beta1**step, 1 - beta2**step) if group["bias_correction"] else (1, 1)
        spread = torch._foreach_add(torch._foreach_sqrt(torch._foreach_div(squares, second)), group["eps"])
        direction = torch._foreach_div(torch._foreach_div(means, first), spread)
        if decay and self.adam_w_mode:
            torch._foreach_add_(direction, values, alpha=decay)
        return list(direction)
