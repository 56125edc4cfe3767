"""The driver, the device nodes, a container's mounts, and the visible devices."""

import os
import re
import shlex

from npu_notebook.backends.ascend.visible import MASK, visible_ids
from npu_notebook.catalog.environment import VISIBLE_DEVICES, translate_value
from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.diagnostics.doctor.machine import Check, Machine
from npu_notebook.error_search import diagnose

_SHARED_NODES = ("dev/davinci_manager", "dev/devmm_svm", "dev/hisi_hdc")
_NOT_ON_950 = "dev/devmm_svm"
# What Ascend Docker Runtime mounts and CANN or npu-smi needs, each with the other places where it can be.
_MOUNTS = (
    ("usr/local/Ascend/driver/lib64",),
    ("usr/local/bin/npu-smi", "usr/local/sbin/npu-smi"),
    ("usr/local/dcmi",),
)
_INSTALL_DRIVER = (
    "Install this chip's driver on the host: `sudo ./Ascend-hdk-*-npu-driver_*.run --full --install-for-all`"
)
_NO_CHIP = "With no chip, `pip uninstall torch-npu` and use the emulator."


def driver(machine: Machine) -> Check:
    smi = machine.smi
    if smi.outcome == "ok":
        unwell = [f"card {chip.card} is {chip.health}" for chip in smi.chips if chip.health != "OK"]
        found = f"{smi.version or 'loaded'}, {len(smi.chips)} × {smi.chips[0].name}"
        return (
            Check("warn", f"{found}; {', '.join(unwell)}", "`npu-smi info -t health -i CARD`")
            if unwell
            else Check("ok", found)
        )
    found = smi.detail.rstrip(".")
    if smi.outcome == "missing":
        mount = " Then add `-v /usr/local/bin/npu-smi:/usr/local/bin/npu-smi` to `docker run`."
        return machine.lacks(found, f"{_INSTALL_DRIVER}.{mount if _in_container(machine) else ''} {_NO_CHIP}")
    if known := diagnose(smi.detail):
        return machine.lacks(found, f"{known[0].cause} {known[0].fix}")
    return machine.lacks(found, "Look for the driver's own message: `sudo dmesg | grep -i -e ascend -e davinci`")


def device_nodes(machine: Machine) -> Check:
    shared = [machine.root / name for name in _SHARED_NODES if (machine.root / name).exists()]
    missing = [f"/{name}" for name in _needed_nodes(machine) if machine.root / name not in shared]
    if not machine.nodes:
        missing[:0] = [f"/dev/davinci{number}" for number in _node_numbers(machine)]
    if missing:
        passed = " ".join(f"--device {name}" for name in missing)
        return machine.lacks(
            f"no {', '.join(missing)}",
            f"Add `{passed}` to `docker run`." if _in_container(machine) else _INSTALL_DRIVER,
        )
    closed = [node for node in (*machine.nodes, *shared) if not os.access(node, os.R_OK | os.W_OK)]
    if closed:
        try:
            group = closed[0].group()
        except KeyError:  # a container often knows only its number
            group = str(closed[0].stat().st_gid)
        fix = (
            f"Add `--group-add {group}` to `docker run`."
            if _in_container(machine)
            else f"`sudo usermod -aG {shlex.quote(group)} $USER`, then log in again."
        )
        return machine.lacks(f"this user may not open /dev/{closed[0].name}", fix)
    return Check("ok", ", ".join(node.name for node in machine.nodes))


def _node_numbers(machine: Machine) -> list[int]:
    """A card with one chip gives its id to the node. With several, the nodes count the chips of all cards."""
    chips = machine.smi.chips
    per_card = max((chip.chip for chip in chips), default=0) + 1
    return [chip.card if per_card == 1 else chip.index for chip in chips] or [0]


def _needed_nodes(machine: Machine) -> list[str]:
    """Which of them a chip needs depends on its model, so one that works needs none that it lacks."""
    if machine.nodes and machine.chip_works:
        return []
    is_950 = any(chip.name.removeprefix("Ascend").startswith("950") for chip in machine.smi.chips)
    return [name for name in _SHARED_NODES if not (is_950 and name == _NOT_ON_950)]


def container_mounts(machine: Machine) -> Check:
    if not _in_container(machine):
        return Check("skip", "not in a container")
    missing = [f"/{places[0]}" for places in _MOUNTS if not any((machine.root / name).exists() for name in places)]
    if not missing or (machine.chip_works and machine.smi.outcome == "ok"):
        return Check("ok", "the driver's files are mounted")
    volumes = " ".join(f"-v {path}:{path}" for path in missing)
    return machine.lacks(f"no {', '.join(missing)}", f"Add `{volumes}` to `docker run`.")


def _in_container(machine: Machine) -> bool:
    marks = (".dockerenv", "run/.containerenv", "var/run/secrets/kubernetes.io")
    return any((machine.root / mark).exists() for mark in marks)


def visible_devices(machine: Machine) -> Check:
    mask, cuda = os.environ.get(MASK), os.environ.get(VISIBLE_DEVICES.cuda)
    if mask is None:
        ascend = cuda and machine.is_ascend and translate_value(VISIBLE_DEVICES, cuda)[0]
        if ascend:
            return Check("warn", f"{VISIBLE_DEVICES.cuda} is set, which torch_npu ignores", f"`export {MASK}={ascend}`")
        return Check("ok", f"{MASK} is not set")
    present = (machine.is_ascend and (len(machine.smi.chips) or len(machine.nodes))) or MAX_DEVICES
    wanted = sorted({int(number) for number in re.findall(r"[0-9]{1,6}", mask)})
    visible = visible_ids(mask, present)
    if visible and visible == wanted:
        return Check("ok", f"{MASK}={mask}")
    usable = ",".join(str(number) for number in wanted if number < present)
    found = f"{MASK}={mask!r} leaves {len(visible)} visible: ids must exist and be in increasing order, with no spaces"
    return Check("fail", found, f"`export {MASK}={usable}`" if usable and "-" not in mask else f"`unset {MASK}`")
