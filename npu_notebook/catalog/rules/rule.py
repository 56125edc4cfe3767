"""What a rule says about one CUDA API."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["exact", "approximate", "ignored", "unsupported"]
STATUSES: tuple[Status, ...] = ("unsupported", "approximate", "ignored", "exact")
"""In order of the attention they need."""
MEANINGS: dict[Status, str] = {
    "exact": "It does the same on Ascend.",
    "approximate": "It runs on Ascend, but does not do exactly the same.",
    "ignored": "It is harmless, and has no effect on Ascend.",
    "unsupported": "Ascend has no equivalent.",
}

Action = Literal["translate", "redirect", "answer", "refuse", "special", "keep"]
"""
translate: the same function runs, with its device arguments translated (if it has none, the call is only recorded).
redirect:  `target` runs in its place, with the device arguments translated.
answer:    nothing runs, and the call returns `answer`.
refuse:    the call raises UnsupportedError with `note`.
special:   a hand-written patch in `patching/areas` does the work.
keep:      it needs no patch.
"""

Holds = Literal["device", "index", "device_type", "devices", "backend", "tensor_type", "map_location"]
"""`device` and `index` both take a device or a number; a number stays a number only for `index` and `devices`."""

SAME: Any = object()
"""For `Rule.for_native`: every caller is treated alike."""


@dataclass(frozen=True)
class Parameter:
    """An argument that can name CUDA."""

    name: str = "device"
    position: int | None = None
    """Its index among the positional arguments as the caller writes them (no `self`); None if keyword-only."""
    holds: Holds = "device"
    implied: bool = False
    """Whether leaving it out means CUDA."""


PortEdit = Literal["usual", "none", "remove", "hf32", "backend", "capability", "device_first", "device_if_no_arguments"]
"""
usual:                  write `target` or `portable`, or else add the argument whose absence means CUDA.
none:                   make no edit.
remove:                 take the call out, because it raises, or makes later calls raise, where torch has no CUDA.
hf32:                   after the call, set torch.npu.matmul.allow_hf32 as the transfer does.
backend:                write the name of Ascend's distributed backend.
capability:             write the answer that the transfer gives.
device_first:           call `Porting.function`, with the device type before the other arguments.
device_if_no_arguments: pass the device type to a call that has no arguments.
"""


@dataclass(frozen=True)
class Porting:
    """How `scan` and `port` treat an API, where the rest of its rule does not say."""

    edit: PortEdit = "usual"
    function: str = ""
    """For `device_first`."""
    reported: Literal["always", "if_call_names_cuda", "if_file_names_cuda", "never"] = "always"
    harmless: bool = False
    """Whether a use that gets no edit can stay as it is."""
    import_note: str = ""
    """What differs when the name is imported from torch_npu in place of torch.cuda."""
    matters_on_cuda: bool = False
    """Whether portable code must keep a call that `remove` would take out."""
    checks_for_cuda: bool = False
    """Whether it may be the condition for running a CUDA extension. Such a check must stay False."""


@dataclass(frozen=True)
class Rule:
    api: str
    """The dotted name, such as `torch.cuda.synchronize` or `torch.Tensor.to`. `module.*` covers a whole module."""
    action: Action
    status: Status = "exact"
    note: str = ""
    """Why the rule is not exact; for an unsupported one, the Ascend alternative."""
    parameters: tuple[Parameter, ...] = ()
    target: str | None = None
    """What to write on plain torch_npu, where that is another name and takes the same arguments."""
    portable: str | None = None
    """What to write for both CUDA and Ascend, where torch has such a name and it takes the same arguments."""
    answer: Any = None
    for_native: Any = SAME
    """What the call returns, without running, to a package that has an NPU path of its own."""
    drops: tuple[str, ...] = ()
    """For `redirect`: the flags, given by keyword, that `target` does not take."""
    patched_at: str | None = None
    """The object to patch, where `api` itself cannot be."""
    porting: Porting = Porting()

    @property
    def names_cuda(self) -> bool:
        """Whether every call concerns CUDA, whatever its arguments."""
        return not self.parameters or "cuda" in self.api.split(".")


def each(prefix: str, names: str, action: Action, status: Status = "exact", note: str = "", **more: Any) -> list[Rule]:
    """One rule for each of the space-separated names. `{}` in `target` or `portable` stands for the name."""
    return [
        Rule(
            f"{prefix}.{name}",
            action,
            status,
            note,
            **{key: value.format(name) if key in ("target", "portable") else value for key, value in more.items()},
        )
        for name in names.split()
    ]


def at(
    position: int | None, name: str = "device", holds: Holds = "device", implied: bool = False
) -> tuple[Parameter, ...]:
    """One parameter; add the results to declare several."""
    return (Parameter(name, position, holds, implied),)
