"""CANN: installed, sourced, with its kernels, and of the version that torch_npu wants."""

import os
import shlex

from npu_notebook.catalog.versions import cann_for, compatible, numbers
from npu_notebook.diagnostics.doctor.machine import PIP, Check, Machine

_KERNELS = ("opp/built-in/op_impl/ai_core/tbe/kernel/*", "opp_kernel/*")


def cann(machine: Machine) -> Check:
    if machine.cann_home is not None:
        return Check("ok", f"{machine.cann_version or 'of unknown version'} in {machine.cann_home}")
    wanted = cann_for(machine.version_of("torch_npu") or "") or "*"
    install = f"Get it from hiascend.com, then `./Ascend-cann-toolkit_{wanted}_linux-$(uname -m).run --install`."
    return machine.lacks("not found", f"{install} With no chip: `{PIP} uninstall torch-npu`, and use the emulator.")


def environment(machine: Machine) -> Check:
    if machine.cann_home is None:
        return Check("skip", "CANN was not found")
    problems = [
        f"{name} is not a folder"
        for name in ("ASCEND_HOME_PATH", "ASCEND_OPP_PATH")
        if not os.path.isdir(os.environ.get(name, ""))
    ]
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if not any(os.path.exists(os.path.join(folder, "libascendcl.so")) for folder in folders):
        problems.append("LD_LIBRARY_PATH lacks libascendcl.so")
    if not problems:
        return Check("ok", "sourced")
    script = shlex.quote(str(machine.set_env or machine.cann_home / "set_env.sh"))
    fix = (
        f"Run `source {script}` before Python starts. For Jupyter, `npu-notebook doctor --install-kernel` adds a "
        "kernel that does this."
    )
    return machine.lacks(f"not sourced: {', '.join(problems)}", fix)


def kernels(machine: Machine) -> Check:
    if machine.cann_home is None:
        return Check("skip", "CANN was not found")
    found = sorted(
        path.name for pattern in _KERNELS for path in machine.cann_home.glob(pattern) if path.name != "config"
    )
    if found:
        return Check("ok", ", ".join(found[:8]))
    renamed = numbers(machine.cann_version or "") >= (8, 5)
    package = "Ascend-cann-*-ops_*.run" if renamed else "Ascend-cann-kernels-*.run"
    return machine.lacks(
        "no compiled kernels",
        f"Download the package for this chip from hiascend.com, then run `./{package} --install`.",
    )


def version(machine: Machine) -> Check:
    installed, cann_version = machine.version_of("torch_npu"), machine.cann_version
    if not (installed and cann_version):
        return Check("skip", "torch_npu's or CANN's version is not known")
    found, fits = f"CANN {cann_version} with torch_npu {installed}", compatible(cann_version, installed)
    if fits is None:
        return Check("skip", f"{found}: this pair is not in Huawei's tables, so it is unknown whether it works")
    if fits:
        return Check("ok", found)
    return machine.lacks(f"{found}, which was released for CANN {cann_for(installed)}", machine.torch_fix())
