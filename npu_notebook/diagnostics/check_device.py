"""Validates a configuration's device flags before a run."""

import importlib
import re
from typing import Any

from npu_notebook.errors import BackendError, InputError
from npu_notebook.state import state

_TORCH_BUILDS = {
    "gpu": "a CUDA build of torch on a machine with a GPU, or run %npu_transfer on to use the NPU",
    "npu": "the torch_npu that matches torch (%npu_doctor names it), or run %npu_emulate",
    "xpu": "an XPU build of torch",
    "mlu": "torch_mlu",
    "gcu": "torch_gcu",
    "iluvatar_gpu": "Iluvatar's build of torch",
    "metax_gpu": "MetaX's build of torch",
}
_PADDLE_BUILDS = {"gpu": "paddlepaddle-gpu", "xpu": "paddlepaddle-xpu"}


def check_device(
    use_gpu: bool = False,
    use_xpu: bool = False,
    use_npu: bool = False,
    use_mlu: bool = False,
    use_gcu: bool = False,
    use_iluvatar_gpu: bool = False,
    use_metax_gpu: bool = False,
    *,
    framework: str = "torch",
) -> None:
    """Raise `BackendError` if the required device is not available, or `InputError` if the flags conflict.

    Args:
        use_gpu: Require an NVIDIA GPU. With the transfer on, the NPU counts as one for torch.
        use_xpu: Require the framework's `xpu` device.
        use_npu: Require an Ascend NPU.
        use_mlu: Require the framework's `mlu` device.
        use_gcu: Require the framework's `gcu` device.
        use_iluvatar_gpu: Require an Iluvatar GPU. It is recognised by name, which is not verified on such a GPU.
        use_metax_gpu: Require a MetaX GPU. It is recognised by name, which is not verified on such a GPU.
        framework: `torch` or `paddle`.
    """
    flags = {name: value for name, value in locals().items() if name != "framework"}
    if framework not in ("torch", "paddle"):
        raise InputError(f"There is no framework {framework!r}. Choose torch or paddle.")
    for name, value in flags.items():
        if isinstance(value, str):  # "false", from a config file, would count as true
            raise InputError(f"{name} is the text {value!r}. Give True or False.")
    chosen = [name for name, value in flags.items() if value]
    if len(chosen) > 1:
        raise InputError(
            f"{' and '.join(chosen)} cannot be true together. Install the build of {framework} for the device that "
            "you want, and turn the other flags off (set them to False)."
        )
    for flag in chosen:
        kind = flag.removeprefix("use_")
        try:
            module = importlib.import_module(framework)
        except Exception as error:  # a broken install raises anything
            found, problem = False, f"{framework} cannot be imported ({error})"
        else:
            found, problem = (
                (_torch_has if framework == "torch" else _paddle_has)(module, kind),
                f"this {framework} has no {kind} device",
            )
        if not found:
            build = (
                _TORCH_BUILDS[kind]
                if framework == "torch"
                else _PADDLE_BUILDS.get(kind, f"PaddleCustomDevice's {kind} plug-in")
            )
            raise BackendError(
                f"{flag} is true, but {problem}. Either install {build}; or turn the flag off: {flag}=False."
            )


def _torch_has(torch: Any, kind: str) -> bool:
    if kind == "gpu":
        return state.backend.module.is_available() if state.backend and state.translating else torch.cuda.is_available()
    if kind.endswith("_gpu"):  # these builds present their device as CUDA, so only a name tells
        names = f"{torch.__version__} {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
        return kind.removesuffix("_gpu") in names.lower()
    return hasattr(torch, kind) and getattr(torch, kind).is_available()


def _paddle_has(paddle: Any, kind: str) -> bool:
    def ask(question: str, *arguments: str) -> bool:
        function = getattr(getattr(paddle, "device", None), question, None) or getattr(paddle, question, None)
        return bool(function and function(*arguments))

    text = getattr(paddle, "__version__", None) or f"{paddle.version.major}.{paddle.version.minor}"
    version = tuple(map(int, re.findall(r"[0-9]+", text)[:2]))
    # Up to 2.4 these devices were built in. Later, and in development builds (0.x), they are plug-ins.
    if kind in ("gpu", "xpu") or (kind in ("npu", "mlu") and (1,) <= version <= (2, 4)):
        return ask(f"is_compiled_with_{'cuda' if kind == 'gpu' else kind}")
    return ask("is_compiled_with_custom_device", kind)
