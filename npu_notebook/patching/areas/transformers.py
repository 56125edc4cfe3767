"""The CUDA options of transformers, which otherwise takes its own NPU path."""

import os
from typing import Any

from npu_notebook.backends.ascend.builds import built_for_npu, runs_without_cuda
from npu_notebook.calllog.record import record
from npu_notebook.catalog.optimizers import BITSANDBYTES_OPTIONS, needs_bitsandbytes
from npu_notebook.catalog.rules import RULES
from npu_notebook.patching.engine.device_arguments import describe, device, named_device
from npu_notebook.patching.engine.specials import replaces
from npu_notebook.patching.engine.wrappers import Function, device_type, npu, unsupported
from npu_notebook.state import state

_BY_ITS_NPU_BUILD = "The installed bitsandbytes has NPU kernels, but not for all that it does on CUDA. It has NF4."


def _refuse_bitsandbytes(argument: str, value: Any) -> None:
    """Unless the installed build of it can run on this chip."""
    rule = RULES["transformers.BitsAndBytesConfig"]
    if state.backend is not None and not state.backend.emulated and built_for_npu("bitsandbytes"):
        record(rule, argument, str(value), str(value), "approximate", _BY_ITS_NPU_BUILD)
        return
    if runs_without_cuda("bitsandbytes"):
        record(rule, argument, str(value), str(value), "approximate")
        return
    record(rule, argument, str(value), "", "unsupported")
    raise unsupported(rule, f"{argument}={value!r}" if argument else None)


@replaces("transformers.BitsAndBytesConfig", records=True)
def bitsandbytes_config(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
    __tracebackhide__ = True
    _refuse_bitsandbytes("", "BitsAndBytesConfig")
    original(self, *args, **kwargs)


@replaces("transformers.PreTrainedModel.from_pretrained", records=True)
def from_pretrained(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Left to name CUDA, a device map would also make transformers look for CUDA kernels on its hub."""
    __tracebackhide__ = True
    for option in BITSANDBYTES_OPTIONS:
        if kwargs.get(option):
            _refuse_bitsandbytes(option, True)
    given = kwargs.get("device_map")
    wanted = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if given == "cuda" else given
    convert = device if device_type() == "cpu" else named_device  # a number already means an NPU
    if isinstance(wanted, dict):
        translated = {module: convert(place, device_type()) for module, place in wanted.items()}
    else:
        translated = convert(wanted, device_type())
    if translated != given:
        kwargs["device_map"] = translated
        rule = RULES["transformers.PreTrainedModel.from_pretrained"]
        record(rule, "device_map", describe(given), describe(translated))
    return original(*args, **kwargs)


@replaces("transformers.TrainingArguments", records=True)
def check_training_arguments(original: Function, self: Any) -> None:
    __tracebackhide__ = True
    optimizer = str(getattr(self.optim, "value", self.optim))
    if needs_bitsandbytes(optimizer):
        _refuse_bitsandbytes("optim", optimizer)
    tf32, self.tf32 = self.tf32, None  # transformers would look for an Ampere GPU
    try:
        original(self)
    finally:
        self.tf32 = tf32
    if tf32 is not None:
        npu().matmul.allow_hf32 = npu().conv.allow_hf32 = bool(tf32)
        record(RULES["transformers.TrainingArguments"], "tf32", f"tf32={tf32}", f"allow_hf32={bool(tf32)}")
