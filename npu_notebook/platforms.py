"""What works outside Linux."""

import sys

from npu_notebook.errors import BackendError

_EVERYWHERE = "`scan`, `port` and `explain` work on every system."


def require_posix(feature: str) -> None:
    if sys.platform == "win32":
        raise BackendError(f"{feature} needs Linux. On Windows, use WSL 2. {_EVERYWHERE}")


def require_linux(feature: str) -> None:
    require_posix(feature)
    if sys.platform != "linux":
        raise BackendError(
            f"{feature} needs Linux, so use a container or a virtual machine. {_EVERYWHERE} On macOS, the transfer "
            "works too, with `--backend cpu`."
        )
