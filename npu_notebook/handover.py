"""What a process hands to its children through the environment, and how to keep it from one."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from npu_notebook.errors import InputError
from npu_notebook.settings import Settings

VARIABLE = "NPU_NOTEBOOK_HANDOVER"
STARTUP_FOLDER = str(Path(__file__).parent / "launch" / "startup")
"""Holds the `sitecustomize` that starts the transfer in a child. It is on PYTHONPATH while children are armed."""
STARTUP_VARIABLE = "NPU_NOTEBOOK_STARTUP"
"""That folder again, for npu_notebook.pth."""
INBOXES_VARIABLE = "NPU_NOTEBOOK_INBOXES"
"""The folders in which its ancestors collect a child's records, the nearest last."""
ORDERS_VARIABLE = "NPU_NOTEBOOK_ORDERS"
"""Under `check`: the file that says what each process is to do."""
REFERENCE_VARIABLE = "NPU_NOTEBOOK_REFERENCE"
"""If it is set, the emulator stands for a CUDA device: it has none of the chip's ways, and no library finds an NPU."""
ANY_DEVICES_VARIABLE = "NPU_NOTEBOOK_ANY_DEVICES"
"""If it is set, the emulator has as many devices as the program is launched for."""
TWO_RANKS_VARIABLE = "NPU_NOTEBOOK_TWO_RANKS"
"""In a rank that stands for others: the folder that it shares with the only other one that runs."""
TRIAL_VARIABLE = "NPU_NOTEBOOK_TRIAL"
"""In a trial run: how the files are protected, or `in place`."""
COPY_VARIABLE = "NPU_NOTEBOOK_COPY"
"""Where the view is a copy: the folder under which it has the user's files."""
REAL_VARIABLE = "NPU_NOTEBOOK_REAL"
"""The folders that a trial run really writes to."""
WRITABLE_VARIABLE = "NPU_NOTEBOOK_WRITABLE"
"""Those of them that the user named."""
_VERSION = 2


@dataclass(frozen=True)
class Handover:
    settings: Settings
    transfer: bool
    """False gives the child the device alone."""
    prefix: str
    """The parent's `sys.prefix`. A child with the same one can use the parent's copy of the package."""
    required: bool = False
    """Whether a child in which the backend cannot start must stop, rather than warn and run untouched."""

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """What to set, on top of `environment`, so that a child takes this over."""
        return {
            VARIABLE: json.dumps({"version": _VERSION, **asdict(self)}),
            STARTUP_VARIABLE: STARTUP_FOLDER,
            "PYTHONPATH": os.pathsep.join([STARTUP_FOLDER, *_other_paths(environment)]),
        }


def inherited() -> Handover | None:
    """What this process's environment holds for children."""
    if not (text := os.environ.get(VARIABLE)):
        return None
    try:
        fields = json.loads(text)
        if fields["version"] != _VERSION:
            raise ValueError(f"version {fields['version']}")
        settings = Settings(**{**fields["settings"], "native": tuple(fields["settings"]["native"])})
        return Handover(settings, fields["transfer"], fields["prefix"], fields["required"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{VARIABLE} was not written by this version of npu_notebook ({error}). "
            "Unset it, or install the same version for the parent and its children."
        ) from None


def clean_environment(environment: Mapping[str, str] | None = None) -> dict[str, str]:
    """A copy of the environment (this process's by default) for a child that must not inherit the transfer."""
    clean = dict(os.environ if environment is None else environment)
    for name in (VARIABLE, STARTUP_VARIABLE, INBOXES_VARIABLE, ORDERS_VARIABLE):
        clean.pop(name, None)
    if STARTUP_FOLDER in clean.get("PYTHONPATH", "").split(os.pathsep):
        clean["PYTHONPATH"] = os.pathsep.join(_other_paths(clean))
        if not clean["PYTHONPATH"]:
            del clean["PYTHONPATH"]
    return clean


def is_thrown_away(path: str = "") -> bool:
    """Whether a file written there goes away with the view. With no path: whether there is a view."""
    if os.environ.get(TRIAL_VARIABLE, "in place") == "in place":
        return False
    real = filter(None, os.environ.get(REAL_VARIABLE, "").split(os.pathsep))
    return not (path and any(map(Path(os.path.realpath(path)).is_relative_to, real)))


def real_path(path: str) -> str:
    """The user knows no copy."""
    return path.removeprefix(os.environ.get(COPY_VARIABLE, ""))


def _other_paths(environment: Mapping[str, str]) -> list[str]:
    paths = environment.get("PYTHONPATH")
    return [path for path in paths.split(os.pathsep) if path != STARTUP_FOLDER] if paths else []
