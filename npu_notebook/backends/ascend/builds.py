"""Whether the installed build of a package that usually needs CUDA was made for the NPU. Nothing is imported."""

import importlib.metadata
from collections.abc import Callable
from importlib.metadata import Distribution

from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.catalog.versions import numbers


def _is_huaweis(apex: Distribution) -> bool:
    """Huawei's apex has the same name as NVIDIA's, and a version such as 0.1+ascend."""
    return "ascend" in apex.version.lower()


def _has_npu_library(bitsandbytes: Distribution) -> bool:
    """Its `supported_torch_devices` proves nothing: builds with no NPU kernels list "npu" there too."""
    return bitsandbytes.locate_file("bitsandbytes/libbitsandbytes_npu.so").exists()  # type: ignore[attr-defined]


_SIGNS: dict[str, Callable[[Distribution], bool]] = {"apex": _is_huaweis, "bitsandbytes": _has_npu_library}


def built_for_npu(package: str) -> bool:
    """`package` is the name under which it is imported."""
    if package not in _SIGNS:
        return False
    # A fork is published under a name of its own, such as bitsandbytes-npu-beta.
    providers = [each for each in importlib.metadata.distributions() if str(each.name).lower().startswith(package)]
    return any(map(_SIGNS[package], providers))


def runs_without_cuda(package: str) -> bool:
    since, installed = CUDA_ONLY[package].plain_from, importlib.metadata.distributions(name=package)
    return bool(since) and any(numbers(each.version) >= numbers(since) for each in installed)
