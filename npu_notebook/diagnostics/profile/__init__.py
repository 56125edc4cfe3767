"""By source line and operator: what runs on the NPU, what is refused or slow, and what makes the host wait."""

import contextlib
from collections.abc import Iterator

from npu_notebook.diagnostics.profile.result import Profile


@contextlib.contextmanager
def profile(torch_npu: str | None = None) -> Iterator[Profile]:
    """In a `with` block, record where each operator of this thread runs, also in backward.

    Args:
        torch_npu: Predict which operators are supported in this version of torch_npu.

    Yields:
        A result with `frame` and `advice`. Its `rows` are the frame's rows as objects.
    """
    from npu_notebook.diagnostics.profile.recorder import Recorder

    recorder = Recorder(torch_npu)
    with recorder.recording():
        yield recorder.profile
