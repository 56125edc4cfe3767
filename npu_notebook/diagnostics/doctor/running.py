"""The checks that run something: torch's import, a first tensor, the compiler."""

import shlex
import signal

from npu_notebook.backends.ascend.probe import run_limited
from npu_notebook.backends.emulator.build import INSTALL_COMPILER, compiler_command
from npu_notebook.catalog.versions import OLDEST_TORCH, OLDEST_TORCH_FOR_EMULATOR, is_supported, numbers
from npu_notebook.diagnostics.doctor.machine import Check, Machine
from npu_notebook.error_search import diagnose


def import_torch(machine: Machine) -> Check:
    if machine.version_of("torch") is None:
        return Check("fail", "not installed", machine.torch_fix())
    version = machine.probe.facts.get("torch")
    if version is None:
        return _failure(machine, "`import torch` fails", machine.torch_fix(" --force-reinstall --no-deps"))
    if not is_supported(version):
        return Check("fail", f"{version}, but npu_notebook needs {OLDEST_TORCH} or later", machine.torch_fix())
    if not machine.is_ascend and numbers(version) < numbers(OLDEST_TORCH_FOR_EMULATOR):
        return Check("warn", f"{version}, but the emulator needs {OLDEST_TORCH_FOR_EMULATOR}", machine.torch_fix())
    return Check("ok", version)


def first_tensor(machine: Machine) -> Check:
    facts = machine.probe.facts
    if "torch" not in facts:
        return Check("skip", "torch does not import")
    if facts.get("unbuilt"):
        return Check("skip", "there is no torch_npu, and the emulator has not been compiled")
    if facts.get("devices") == 0:
        return Check(
            "fail",
            "torch_npu finds no device",
            "Fix the driver or the visible devices, until `npu-smi` lists one.",
        )
    return _tensor(machine, "main")


def new_thread(machine: Machine) -> Check:
    return (
        _tensor(machine, "thread")
        if "main" in machine.probe.facts
        else Check("skip", "the first tensor could not be computed")
    )


def _tensor(machine: Machine, step: str) -> Check:
    if chip := machine.probe.facts.get(step):
        label = "" if machine.version_of("torch_npu") else " (emulated)"
        return Check("ok", f"computed on {chip}{label}")
    return _failure(machine, "it fails", "`grep -r ERROR ~/ascend/log/debug/plog | npu-notebook explain`")


def _failure(machine: Machine, what: str, otherwise: str) -> Check:
    probe = machine.probe
    if probe.returncode is None:
        return Check("fail", f"{what}: no answer within {machine.seconds:g} s", "See whether `npu-smi info` hangs too.")
    errors = [line for line in probe.stderr.splitlines() if line.partition(":")[0].endswith("Error")]
    symptom = (
        errors[0][:300] if errors else signal.strsignal(-probe.returncode) if probe.returncode < 0 else "no message"
    )
    known = diagnose(probe.stderr)
    return Check("fail", f"{what}: {symptom}", f"{known[0].cause} {known[0].fix}" if known else otherwise)


def compiler(machine: Machine) -> Check:
    """An Ascend machine needs one only for the emulator."""
    command = compiler_command()
    try:
        tried = run_limited([*command, "-std=c++20", "-fsyntax-only", "-include", "span", "-x", "c++", "-"], 20)
        if tried.returncode == 0:
            return Check("ok", run_limited([*command, "--version"], 5).stdout.partition("\n")[0])
        found = f"{shlex.join(command)} cannot compile C++20, which the emulator needs"
    except OSError:
        found = f"{command[0]} was not found, and the emulator needs it"
    if machine.chip_works:
        return Check("skip", f"{found}; the chip does not need it")
    return Check("warn" if machine.version_of("torch_npu") else "fail", found, INSTALL_COMPILER)
