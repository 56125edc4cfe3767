"""What the checks ask about the machine, each question once."""

import functools
import importlib.metadata
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from npu_notebook.backends.ascend import npu_smi
from npu_notebook.backends.ascend.probe import Outcome, run_probe
from npu_notebook.backends.ascend.properties import PROBE_SECONDS
from npu_notebook.backends.emulator.placeholder import CANN_PLACEHOLDER
from npu_notebook.catalog import versions
from npu_notebook.catalog.versions import numbers

PIP = f"{shlex.quote(sys.executable)} -m pip"
_VERSION_FILES = ("*/ascend_toolkit_install.info", "version.cfg", "compiler/version.info", "opp/version.info")


@dataclass(frozen=True)
class Check:
    status: Literal["ok", "warn", "fail", "skip"]
    found: str
    fix: str = ""
    """Commands go between backticks."""


class Machine:
    def __init__(self, root: Path = Path("/"), seconds: float = PROBE_SECONDS) -> None:
        self.root = root
        self.seconds = seconds
        """How long the first tensor may take."""

    def version_of(self, distribution: str) -> str | None:
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            return None

    @functools.cached_property
    def is_ascend(self) -> bool:
        return bool(self.version_of("torch_npu") or self.nodes or self.set_env or npu_smi.find())

    @functools.cached_property
    def nodes(self) -> list[Path]:
        return sorted(self.root.glob("dev/davinci[0-9]*"))

    @functools.cached_property
    def smi(self) -> npu_smi.Report:
        return npu_smi.read()

    @functools.cached_property
    def cann_home(self) -> Path | None:
        """The CANN that is sourced, else the newest that is installed."""
        sourced = _sourced_cann()
        if sourced and os.path.isdir(sourced):
            return Path(sourced)
        if self.set_env is None:
            return None
        latest = self.set_env.with_name("latest")
        return latest if latest.is_dir() else self.set_env.parent

    @functools.cached_property
    def set_env(self) -> Path | None:
        sourced = Path(_sourced_cann() or os.devnull)
        scripts = [sourced / "set_env.sh", sourced.parent / "set_env.sh"]
        for folder in (self.root / "usr/local/Ascend", Path.home() / "Ascend"):
            versioned = sorted(folder.glob("cann-*/set_env.sh"), key=lambda path: numbers(path.parent.name[5:]))
            scripts += [folder / "ascend-toolkit/set_env.sh", folder / "cann/set_env.sh", *reversed(versioned)]
        return next(filter(os.path.isfile, scripts), None)

    @functools.cached_property
    def cann_version(self) -> str | None:
        files = [path for pattern in _VERSION_FILES for path in self.cann_home.glob(pattern)] if self.cann_home else []
        for path in files:
            if found := re.search(r"version=(?:\[[^\]:]*:)?([0-9][\w.]*)", path.read_text(errors="replace"), re.I):
                return found[1]
        return self.probe.facts.get("cann")

    @functools.cached_property
    def probe(self) -> Outcome:
        return run_probe(Path(__file__).with_name("first_tensor.py"), self.seconds)

    @property
    def chip_works(self) -> bool:
        return bool(self.version_of("torch_npu") and self.probe.facts.get("main"))

    def lacks(self, found: str, fix: str) -> Check:
        """Something that an Ascend machine usually has is missing. It is a failure unless the chip works anyway."""
        if self.chip_works:
            return Check("warn", f"{found}, but computing a first tensor works", fix)
        return Check("fail", found, fix)

    def install(self, *packages: str) -> str:
        """A pip command that names the installed torch, torch_npu and numpy too, so that pip cannot replace them."""
        versions_here = {name: self.version_of(name) for name in ("torch", "torch_npu", "numpy")}
        held = [f"{name.replace('_', '-')}=={version}" for name, version in versions_here.items() if version]
        return f"{PIP} install {shlex.join([*packages, *held])}"

    def torch_fix(self, pip_options: str = "") -> str:
        """How to get a supported torch. On Ascend it comes with its torch_npu, at the nearest versions that fit."""
        torch, torch_npu, cann = self.version_of("torch"), self.version_of("torch_npu"), self.cann_version
        if not self.is_ascend:
            keep = torch and numbers(torch) >= numbers(versions.OLDEST_TORCH_FOR_EMULATOR)
            return f"`{versions.install_cpu_torch(torch if keep else None, PIP)}{pip_options or ' --upgrade'}`"
        first = ""
        if not (torch_npu and versions.is_supported(torch_npu)) or versions.compatible(cann or "", torch_npu) is False:
            needed, torch_npu = versions.supported_pair(cann, torch_npu or torch)
            if cann is None:
                first = f"With CANN {needed}: "
            elif numbers(needed)[:2] > numbers(cann)[:2]:
                first = f"Install CANN {needed} from hiascend.com, then "
        command = versions.install_pair(torch_npu, PIP).replace(" && ", f"{pip_options} && ")
        return f"{first}`{command}`"


def _sourced_cann() -> str | None:
    folder = os.environ.get("ASCEND_HOME_PATH")
    return None if folder == CANN_PLACEHOLDER else folder
