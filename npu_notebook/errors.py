"""The errors that npu_notebook raises. Each message names the cause and the fix."""


class NpuNotebookError(Exception):
    """The base of npu_notebook's errors. Magics and the command show its message without a traceback."""


class InputError(NpuNotebookError, ValueError):
    """A wrong option, or a file that cannot be used."""


class BackendError(NpuNotebookError, RuntimeError):
    """A backend cannot be used in this process."""


class UnsupportedError(NpuNotebookError, NotImplementedError):
    """The code uses something that only CUDA has."""


class RankError(RuntimeError):
    """A rank of `%%npu_distributed` failed, or the time limit was reached. The rank's traceback is shown above it."""

    def _render_traceback_(self) -> list[str]:
        return [f"RankError: {self}"]
