"""Answers the common forms of `nvidia-smi` with the NPUs."""

import re

from npu_notebook.backend import Backend

_LABELS = {"emulator": " (emulated)", "cpu": " (dry run on the CPU)"}


def report(backend: Backend, arguments: list[str]) -> str:
    label = _LABELS.get(backend.name, "")
    devices = [
        {
            "index": str(device.index),
            "name": device.name + label,
            "memory.total": _mib(memory.total if memory else device.total_memory),
            "memory.used": _mib(memory.used if memory else None),
            "memory.free": _mib(memory.total - memory.used if memory else None),
        }
        for device, memory in zip(backend.properties(), backend.memory(), strict=False)
    ]
    options = " ".join(arguments)
    if {"-L", "--list-gpus"} & {*arguments}:
        lines = [f"NPU {device['index']}: {device['name']}" for device in devices]
    elif query := re.search(r"--query-gpu[= ](\S+)", options):
        lines = _csv(devices, query[1].split(","), options)
    else:
        width = max((len(device["name"]) for device in devices), default=0)
        lines = [
            "There is no GPU in use: CUDA code runs on these devices. See also %npu_devices.",
            f"{'NPU':<4} {'Name':<{width}}  Memory used / total",
            *(f"{d['index']:<4} {d['name']:<{width}}  {d['memory.used']} / {d['memory.total']}" for d in devices),
        ]
    return "".join(f"{line}\n" for line in lines)


def _csv(devices: list[dict[str, str]], fields: list[str], options: str) -> list[str]:
    header = [f"{field} [MiB]" if field.startswith("memory.") else field for field in fields]
    rows = [[device.get(field.removeprefix("gpu_"), "[N/A]") for field in fields] for device in devices]
    if "nounits" in options:
        rows = [[value.removesuffix(" MiB") for value in row] for row in rows]
    return [", ".join(row) for row in (rows if "noheader" in options else [header, *rows])]


def _mib(size: int | None) -> str:
    return "[N/A]" if size is None else f"{size >> 20} MiB"
