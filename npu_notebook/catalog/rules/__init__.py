"""The one table of rules behind the patches, the scanner, the rewriter and the reference page."""

from npu_notebook.catalog.rules import amp, cuda, distributed, libraries, tensors, tools
from npu_notebook.catalog.rules.rule import MEANINGS, STATUSES, Parameter, Rule, Status

__all__ = ["GROUPS", "MEANINGS", "RULES", "STATUSES", "Parameter", "Rule", "Status", "rule_for"]

GROUPS = {
    "Tensors, modules and checkpoints": tensors.RULES,
    "torch.cuda": cuda.RULES,
    "Mixed precision and backend flags": amp.RULES,
    "Several devices": distributed.RULES,
    "Compilers, profilers and other tools": tools.RULES,
    "Libraries": libraries.RULES,
}
RULES: dict[str, Rule] = {rule.api: rule for group in GROUPS.values() for rule in group}

# Modules whose public names torch exports again from a shorter path. Rules use the shorter one.
_EXPORTED_FROM = {
    "torch.amp.autocast_mode": "torch.amp",
    "torch.amp.grad_scaler": "torch.amp",
    "torch.accelerator.memory": "torch.accelerator",
    "torch.cuda.amp.autocast_mode": "torch.cuda.amp",
    "torch.cuda.amp.common": "torch.cuda.amp",
    "torch.cuda.amp.grad_scaler": "torch.cuda.amp",
    "torch.cuda.graphs": "torch.cuda",
    "torch.cuda.memory": "torch.cuda",
    "torch.cuda.random": "torch.cuda",
    "torch.cuda.streams": "torch.cuda",
    "torch.distributed.device_mesh": "torch.distributed",
    "torch.distributed.distributed_c10d": "torch.distributed",
    "torch.nn.parallel.distributed": "torch.nn.parallel",
    "torch.nn.parallel.DataParallel": "torch.nn.DataParallel",
    "torch.serialization": "torch",
}
_OTHER_NAMES = {
    "torch.amp.GradScaler": ("torch.GradScaler",),
    "torch.amp.autocast": ("torch.autocast",),
    "torch.futures.Future": ("torch.jit.Future",),
    "torch.nn.DataParallel": ("torch.nn.parallel.DataParallel", "torch.nn.parallel.data_parallel.DataParallel"),
}
_USUAL_NAME = {other: usual for usual, others in _OTHER_NAMES.items() for other in others}


def rule_for(api: str) -> Rule | None:
    """The rule for a dotted name, under any of the names that torch gives it."""
    module, _, name = api.rpartition(".")
    module = _EXPORTED_FROM.get(module, module)
    shorter = f"{module}.{name}"
    rule = RULES.get(api) or RULES.get(_USUAL_NAME.get(shorter, shorter))
    while rule is None and module:
        rule = RULES.get(f"{module}.*")
        module = module.rpartition(".")[0]
    return rule


MAY_FAIL_ON_A_CHIP = (
    *("torch.cuda.graph", "torch.cuda.make_graphed_callables", "torch.cuda.Event.cuda_", "torch.cuda.Stream.cuda_"),
    *("torch.npu.amp.GradScaler.step", "torch.nn.DataParallel", "torch.nn.parallel.data_parallel"),
    *("torch.distributed.nn.", "torch.distributed.rpc.", "torch.distributed.ProcessGroupNCCL"),
)
"""How the approximate calls start that `check` notes. The others need no action, and are only in the call log."""
