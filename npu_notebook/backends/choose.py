"""Picks the backend that the settings ask for."""

import importlib.metadata
import shutil
import sys
from dataclasses import replace

from npu_notebook.backend import Backend
from npu_notebook.backends.ascend import AscendBackend, installed
from npu_notebook.backends.cpu import CpuBackend
from npu_notebook.backends.emulator import BuildError, EmulatorBackend
from npu_notebook.backends.emulator.build import compiler_command
from npu_notebook.catalog import versions
from npu_notebook.errors import BackendError
from npu_notebook.platforms import require_posix
from npu_notebook.settings import Settings
from npu_notebook.state import state

_CLASSES: dict[str, type[AscendBackend | EmulatorBackend | CpuBackend]] = {
    "ascend": AscendBackend,
    "emulator": EmulatorBackend,
    "cpu": CpuBackend,
}


def choose(settings: Settings) -> Backend:
    """A backend that is not yet active. Its settings name it, where these say `auto`."""
    require_posix("The transfer")
    name, registered = settings.backend, state.registered
    if name == "auto" and registered:
        name = registered.name
    elif name == "auto":
        name = "ascend" if installed() else "emulator"
    if registered and name != registered.name:
        raise BackendError(
            f"The {registered.name} backend has registered its device with torch, which cannot unregister one. "
            f"Restart the kernel to use the {name} backend."
        )
    return _CLASSES[name](replace(settings, backend=name))


def preview() -> Backend:
    """The backend in use, or the one that `on` would take."""
    backend = state.backend or state.registered or choose(Settings())
    if backend is not state.registered and backend.name == "emulator":
        can_be_built = shutil.which(compiler_command()[0]) and not _torch_older_than(versions.OLDEST_TORCH_FOR_EMULATOR)
        if not can_be_built:
            return choose(replace(backend.settings, backend="cpu"))
    return backend


def check_torch(backend: Backend) -> None:
    """Raise BackendError where torch is too old for the backend."""
    if torch := _torch_older_than(versions.OLDEST_TORCH):
        cann, torch_npu = versions.supported_pair(versions.cann_for(installed() or ""))
        raise BackendError(
            f"npu_notebook needs torch {versions.OLDEST_TORCH} or later, and this is {torch}. On Ascend, torch "
            f"{versions.release(torch_npu)}, torch_npu {torch_npu} and CANN {cann} go together: with that CANN, run "
            f"`{versions.install_pair(torch_npu)}`. Without a chip, run `{versions.install_cpu_torch()} --upgrade`."
        )
    if backend.name == "emulator" and (torch := _torch_older_than(versions.OLDEST_TORCH_FOR_EMULATOR)):
        raise BuildError(
            f"The emulator needs torch {versions.OLDEST_TORCH_FOR_EMULATOR} or later, and this is {torch}. "
            "Install a newer torch, or use --backend cpu."
        )


def _torch_older_than(oldest: str) -> str | None:
    """Its version, if so. torch is not imported for this, because that can fail or load torch_npu."""
    version = getattr(sys.modules.get("torch"), "__version__", None)
    version = version or next((each.version for each in importlib.metadata.distributions(name="torch")), None)
    return str(version) if version and versions.numbers(version) < versions.numbers(oldest) else None
