"""Python packages against each other, from their metadata and files. None is imported."""

import fnmatch
import importlib.metadata
import mmap
import re
import sys
from pathlib import Path

from npu_notebook.backends.ascend.builds import built_for_npu
from npu_notebook.catalog.errors.known_error import BUILD_MMCV, CANN_PYTHON_PACKAGES
from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.catalog.versions import (
    LAST_CANN_WITHOUT_NUMPY_2,
    PYTHON_FOR_TORCH,
    numbers,
    release,
)
from npu_notebook.diagnostics.doctor.machine import PIP, Check, Machine


def torch_build(machine: Machine) -> Check:
    version = machine.version_of("torch")
    if version is None:
        return Check("skip", "torch is not installed")
    about = _file_of("torch", "torch/version.py")
    cuda = re.search(r"^cuda\b.*= *['\"]([0-9.]+)", about.read_text(errors="replace"), re.M) if about.exists() else None
    if cuda is None and "+cu" not in version:
        return Check("ok", "for the CPU, as torch_npu needs")
    return Check(
        "fail",
        f"torch {version} is a CUDA build, which torch_npu refuses",
        machine.torch_fix(" --force-reinstall --no-deps"),
    )


def torch_npu(machine: Machine) -> Check:
    installed, torch = machine.version_of("torch_npu"), machine.version_of("torch")
    if installed is None:
        return Check("fail", "not installed", machine.torch_fix())
    if torch and release(torch) != release(installed):
        return Check("fail", f"{installed} does not match torch {torch}", machine.torch_fix())
    return Check("ok", installed)


def python(machine: Machine) -> Check:
    wanted = release(machine.version_of("torch_npu") or machine.version_of("torch") or "")
    found = f"3.{sys.version_info.minor}"
    if wanted not in PYTHON_FOR_TORCH:
        return Check("skip", f"{found}: torch_npu {wanted or '?'} is not in the table")
    lowest, highest = PYTHON_FOR_TORCH[wanted]
    if lowest <= sys.version_info.minor <= highest:
        return Check("ok", found)
    problem = f"{found}, but torch_npu {wanted} supports 3.{lowest} to 3.{highest}"
    fix = f"Make a new environment, as with `conda create -n ascend python=3.{highest}`, and run `make install` there."
    return machine.lacks(problem, fix)


def numpy(machine: Machine) -> Check:
    version = machine.version_of("numpy")
    cann = numbers(machine.cann_version or "")[:2]
    needs_numpy_1 = bool(cann) and cann <= LAST_CANN_WITHOUT_NUMPY_2
    if version is None:
        return Check("fail", "not installed", f"`{machine.install('numpy<2' if needs_numpy_1 else 'numpy')}`")
    if needs_numpy_1 and numbers(version) >= (2,):
        return Check(
            "fail", f"{version}, and CANN {machine.cann_version} fails with numpy 2", f"`{PIP} install 'numpy<2'`"
        )
    return Check("ok", version)


def cann_packages(machine: Machine) -> Check:
    """CANN's operator compiler imports these, but the first tensor does not always start that compiler."""
    if machine.cann_home is None:
        return Check("skip", "CANN was not found")
    missing = [name for name in CANN_PYTHON_PACKAGES.split() if machine.version_of(name) is None]
    if not missing:
        return Check("ok", "all are installed")
    return machine.lacks(f"no {', '.join(missing)}", f"`{machine.install(*missing)}`")


def cuda_only(machine: Machine) -> Check:
    names = {str(each.metadata["Name"]).lower().replace("_", "-") for each in importlib.metadata.distributions()}
    found = {
        name: package
        for package in CUDA_ONLY.values()
        if package.ascend_build is None and not built_for_npu(package.name)
        for pattern in package.distributions
        for name in fnmatch.filter(names, pattern)
    }
    if not found:
        return Check("ok", "none")
    advice = " ".join(dict.fromkeys(package.alternative for package in found.values()))
    if machine.is_ascend:
        advice = f"`{PIP} uninstall {' '.join(sorted(found))}`. {advice}"
    return Check("warn", f"{', '.join(sorted(found))}: not usable on Ascend", advice)


def triton(machine: Machine) -> Check:
    stock, ascend = machine.version_of("triton"), machine.version_of("triton-ascend")
    if stock is None or (ascend and _file_of("triton", "triton/backends/ascend").exists()):
        return (
            Check("ok", f"triton-ascend {ascend}")
            if ascend
            else Check("skip", "not installed; torch.compile needs triton-ascend")
        )
    found = f"standard triton {stock} {'has overwritten' if ascend else 'is installed instead of'} triton-ascend"
    return Check("warn", found, f"`{PIP} uninstall -y triton triton-ascend && {machine.install('triton-ascend')}`")


def mmcv(machine: Machine) -> Check:
    name = next(filter(machine.version_of, ("mmcv", "mmcv-full")), None)  # mmcv-lite has no operators anywhere
    if name is None:
        return Check("skip", "not installed")
    for extension in _file_of(name, "mmcv").glob("_ext*.so"):
        with extension.open("rb") as file:
            if (
                extension.stat().st_size
                and mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(b"torch_npu") >= 0
            ):
                return Check("ok", f"{name} {machine.version_of(name)}, built for the NPU")
    fix = f"In a clone of open-mmlab/mmcv: `{BUILD_MMCV.format(pip=PIP)}`"
    return Check("warn", f"{name} {machine.version_of(name)} was built without its NPU operators", fix)


def _file_of(distribution: str, path: str) -> Path:
    return Path(str(importlib.metadata.distribution(distribution).locate_file(path)))
