"""`.cuda()`, `.is_cuda`, the legacy tensor types and the default device."""

import functools
import inspect
from typing import Any

import torch

from npu_notebook.backends.legacy_types import legacy_type
from npu_notebook.calllog.record import record
from npu_notebook.catalog.rules import RULES, Rule
from npu_notebook.catalog.rules.cuda import TENSOR_TYPES
from npu_notebook.journal import Journal
from npu_notebook.patching.device_checks.names import named
from npu_notebook.patching.engine.callers import caller_is_native
from npu_notebook.patching.engine.install import replace_method
from npu_notebook.patching.engine.memory_formats import CHANNELS_LAST, drop_channels_last
from npu_notebook.patching.engine.slots import translator
from npu_notebook.patching.engine.specials import installs, replaces
from npu_notebook.patching.engine.stand_ins import stand_in_for
from npu_notebook.patching.engine.wrapper_identity import PropertyStandIn, like
from npu_notebook.patching.engine.wrappers import Function, device_type
from npu_notebook.state import state
from npu_notebook.substitutes import legacy


def _accelerator(device: Any) -> Any:
    if not str(device).startswith(device_type()):
        raise RuntimeError("Invalid device, must be cuda device")
    return device


@installs("torch.Tensor.cuda")
def install_tensor_cuda(journal: Journal, rule: Rule, owner: type, name: str) -> None:
    """It runs in hot loops, so it is a wrapper of its own."""

    def make(original: Function) -> Function:
        translate, move = translator(rule, rule.parameters[0], parses=True), torch._C.TensorBase.to

        def cuda(self: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
            __tracebackhide__ = True
            if not state.translating:
                return original(self, device, non_blocking, **options)
            place = translate("cuda") if device is None else _accelerator(translate(device))
            if type(self) is torch.Tensor and not (non_blocking or options):
                return move(self, place)
            return self.to(place, non_blocking=non_blocking, **options)  # a subclass may have a `to` of its own

        return like(original, cuda, owner, name)

    replace_method(journal, rule.api, owner, name, make)


@installs("torch.channels_last")
def install_contiguous(journal: Journal, rule: Rule, owner: Any, name: str) -> None:
    """The other calls that take a memory format are wrapped already, for their device."""

    def make(original: Function) -> Function:
        def contiguous(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if not (args or kwargs):
                return original(self)
            if kwargs.get("memory_format") in CHANNELS_LAST and _needs_a_copy_on_the_npu(self, kwargs["memory_format"]):
                drop_channels_last((self,), kwargs)
            return original(self, *args, **kwargs)

        return like(original, contiguous, torch.Tensor, "contiguous")

    replace_method(journal, rule.api, torch.Tensor, "contiguous", make)


def _needs_a_copy_on_the_npu(tensor: torch.Tensor, layout: torch.memory_format) -> bool:
    """One that came from the CPU in this layout has kept it, and torch returns it as it is."""
    return tensor.device.type == "npu" and not tensor.is_contiguous(memory_format=layout)


@replaces("torch.nn.Module.cuda")
def module_cuda(original: Function, self: Any, device: Any) -> Any:
    __tracebackhide__ = True
    device = _accelerator(device)
    return self._apply(lambda tensor: tensor.to(device))  # not `self.to`, which a subclass may send back here


@replaces("torch.UntypedStorage.cuda", "torch.TypedStorage.cuda")
def storage_cuda(original: Function, self: Any, device: Any, non_blocking: bool = False) -> Any:
    return self.to(device=torch.device(_accelerator(device)), non_blocking=non_blocking)


@installs(
    "torch.Tensor.is_cuda",
    "torch.UntypedStorage.is_cuda",
    "torch.TypedStorage.is_cuda",
    "torch.nn.utils.rnn.PackedSequence.is_cuda",
)
def install_is_cuda(journal: Journal, rule: Rule, owner: type, name: str) -> None:
    original = inspect.getattr_static(owner, name)
    assert state.backend is not None
    read, kind, is_packed = original.__get__, state.backend.device_type, issubclass(owner, tuple)

    def is_cuda(self: Any) -> bool:
        if not state.translating or (self[0] if is_packed else self).device.type != kind or caller_is_native(3):
            return read(self)
        record(rule, "", "cuda", kind)
        return True

    journal.set(owner, name, PropertyStandIn(is_cuda, original))


@replaces("torch.Tensor.type")
def tensor_type(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    result = original(self, *args, **kwargs)
    if type(result) is str and result.startswith("torch.npu."):
        return named(result, result.replace("npu", "cuda"))
    return result


@installs(*(f"torch.cuda.{kind}{suffix}" for kind in TENSOR_TYPES for suffix in ("Tensor", "Storage")))
def install_legacy_type(journal: Journal, rule: Rule, owner: Any, name: str) -> None:
    def on_call() -> None:
        if state.translating:
            record(rule, "", "cuda", device_type())

    make = functools.partial(legacy_type, "torch.cuda", name, device_type, on_call)
    journal.set(owner, name, stand_in_for(rule.api, vars(owner)[name], make))


@replaces("torch.set_default_device")
def set_default_device(original: Function, device: Any) -> None:
    original(device)
    context = _default_device_context()
    if state.journal is not None and context is not None and context.device.type == "npu":
        # Or after `off`, new tensors would go on landing on a device that the code never named.
        state.journal.on_undo(lambda: _default_device_context() is context and original(None))


def _default_device_context() -> Any:
    """`torch.get_default_device()` would initialise the NPU."""
    return getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)


@replaces("torch.set_default_tensor_type")
def set_default_tensor_type(original: Function, t: Any) -> None:
    legacy.set_default_tensor_type(t, original)
    if state.journal is not None:
        state.journal.on_undo(legacy.forget)


def pin_nothing(journal: Journal) -> None:
    """For the cpu backend, where torch has no accelerator to pin memory for."""

    def pin_memory(self: Any, device: Any = None) -> Any:
        record(RULES["torch.Tensor.pin_memory"], "", "cuda", "", "ignored", "The cpu backend does not pin memory.")
        return self

    journal.set(torch.Tensor, "pin_memory", pin_memory)
