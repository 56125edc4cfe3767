"""Checks the installation. This process imports no torch for it, so it works where `import torch` fails."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from npu_notebook.diagnostics.doctor import hardware, packages, running, toolkit
from npu_notebook.diagnostics.doctor.machine import Check, Machine
from npu_notebook.platforms import require_posix

if TYPE_CHECKING:
    import pandas

# Each check's name, and whether it concerns only a machine that has some trace of Ascend.
# A cause comes before what follows from it, because the verdict names the first failure as the next step.
_CHECKS = (
    ("driver", hardware.driver, True),
    ("device nodes", hardware.device_nodes, True),
    ("container mounts", hardware.container_mounts, True),
    ("visible devices", hardware.visible_devices, False),
    ("CANN", toolkit.cann, True),
    ("CANN environment", toolkit.environment, True),
    ("kernels package", toolkit.kernels, True),
    ("torch build", packages.torch_build, True),
    ("torch_npu", packages.torch_npu, True),
    ("CANN version", toolkit.version, True),
    ("Python version", packages.python, True),
    ("numpy version", packages.numpy, True),
    ("CANN's Python packages", packages.cann_packages, True),
    ("torch", running.import_torch, False),
    ("CUDA-only packages", packages.cuda_only, False),
    ("triton", packages.triton, True),
    ("mmcv", packages.mmcv, True),
    ("compiler", running.compiler, False),
    ("first tensor", running.first_tensor, False),
    ("first tensor on a new thread", running.new_thread, False),
)


def doctor() -> pandas.DataFrame:
    """Check the installation. Return a DataFrame with one row for each check, and a fix for each failure."""
    return examine(Machine())


def examine(machine: Machine) -> pandas.DataFrame:
    import pandas

    require_posix("The doctor")

    def run(check: object, on_ascend_only: bool) -> Check:
        if on_ascend_only and not machine.is_ascend:
            return Check("skip", "not an Ascend machine")
        try:
            return check(machine)  # type: ignore[operator]
        except OSError as error:
            return Check("warn", f"could not be checked: {error}", "Run the doctor as a user who may read that.")

    rows = [(name, *dataclasses.astuple(run(*rest))) for name, *rest in _CHECKS]  # type: ignore[arg-type]
    return pandas.DataFrame(rows, columns=["check", "status", "found", "fix"])
