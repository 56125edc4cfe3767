"""Has torch_npu's own profiler record a block."""

import contextlib
import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npu_notebook.errors import InputError
from npu_notebook.state import state


@contextlib.contextmanager
def recording(folder: str) -> Iterator[str]:
    """Gives a new folder inside that one, so that earlier profiles are neither replaced nor read along."""
    if state.backend is None or state.backend.emulated:
        raise InputError("Only a chip has times to record. Switch the transfer on there, or leave --record out.")
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
        own = tempfile.mkdtemp(prefix="profile-", dir=Path(folder).expanduser())
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another folder.") from None
    profiler: Any = importlib.import_module("torch_npu.profiler")
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
        with_stack=True,
        on_trace_ready=profiler.tensorboard_trace_handler(own),
        experimental_config=profiler._ExperimentalConfig(profiler_level=profiler.ProfilerLevel.Level1),  # for cores
    ):
        yield own
