"""Registers the device with torch, for good, and shows or hides it."""

import functools
import sys
import warnings
from pathlib import Path

import torch

from npu_notebook.backends.backward import keep_backward_on_the_calling_thread
from npu_notebook.backends.emulator import build, dlpack, hccl, kernels, limits, methods, npu, package, peers
from npu_notebook.backends.emulator.runtime import runtime
from npu_notebook.errors import BackendError
from npu_notebook.journal import Journal
from npu_notebook.settings import Settings
from npu_notebook.state import state

_HERE = Path(__file__).parent
_shown = Journal()
_GPU_UNUSED = (
    "This machine's GPU is unused: the emulator computes on the CPU. To train on the GPU again, restart the kernel."
)


@functools.cache
def register() -> None:
    """Each step may be repeated, so that an interrupt between two loses nothing."""
    if runtime.native is None:
        _check_slot_is_free()
        path = build.library("device", _HERE / "device")
        _start_autograd_without_the_device()
        try:
            runtime.load(path)
        except OSError as error:
            raise build.BuildError(
                f"The compiled emulator does not load: {error}. Set CXX to the compiler that matches this Python's "
                f"C++ library, and delete {path}."
            ) from error
    torch.utils.rename_privateuse1_backend("npu")
    if state.is_reference:
        runtime.native.npu_act_as_cuda()
    else:
        limits.install()
    if failure := runtime.native.npu_register(" ".join(limits.composites_to_check()).encode()):
        raise BackendError(f"torch refused the emulated device: {failure.decode()[:300]} Restart the kernel.")
    if not hasattr(torch, "npu"):
        torch._register_device_module("npu", npu)
    sys.modules.update(package.aliases("torch.npu"))
    methods.install()
    kernels.install()
    hccl.install()


def show(settings: Settings) -> tuple[str, ...]:
    _shown.undo()
    _shown.on_undo(runtime.hide)
    runtime.show(settings)
    if state.is_reference:
        _shown.set_item(sys.modules, "torch_npu", None)
    else:
        package.show(_shown)
    peers.install(_shown)
    keep_backward_on_the_calling_thread(_shown)  # also for a thread that only calls backward
    _print_from_the_host(_shown)
    dlpack.install(_shown)
    has_gpu = torch.version.cuda and torch.cuda.device_count()
    return (_GPU_UNUSED,) if has_gpu else ()


def hide() -> None:
    _shown.undo()


def _check_slot_is_free() -> None:
    """torch has one slot for a device from outside, and taking it twice aborts the process."""
    name = torch._C._get_privateuse1_backend_name()
    if name == "privateuseone" and not hasattr(torch, "npu"):
        return
    owner = "torch_npu" if name == "npu" else f"the {name} device"
    raise BackendError(
        f"The emulator cannot load, because {owner} has already registered a custom device, and torch allows only "
        "one. Restart the kernel with TORCH_DEVICE_BACKEND_AUTOLOAD=0 set before torch is imported"
        + (", or use --backend ascend." if name == "npu" else ".")
    )


def _start_autograd_without_the_device() -> None:
    """The first backward starts a thread for each device, after which no forked child can run one."""
    if not (torch.version.cuda and torch.cuda.device_count()):  # with a GPU, it does so anyway
        with torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.ones((), requires_grad=True, device="cpu", dtype=torch.float32).backward()


def _print_from_the_host(journal: Journal) -> None:
    """Printing casts to float64, which would spend the one warning that is meant for the user's own cast."""
    widen = torch._tensor_str.tensor_totype
    journal.set(torch._tensor_str, "tensor_totype", lambda tensor: widen(tensor.cpu() if tensor.is_npu else tensor))
