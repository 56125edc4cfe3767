"""Keeps torch.compile away from code that torch's dispatcher calls."""

from types import CodeType

import torch


def hide_from_dynamo(code: CodeType, with_its_calls: bool = True) -> None:
    """Inside a compiled function, dynamo would trace this code and all that it calls. Only a private call stops it."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(
            code, frames._FrameExecStrategy(skip, skip if with_its_calls else frames._FrameAction.DEFAULT)
        )
    else:  # before torch 2.7
        frames.skip_code(code)  # type: ignore[attr-defined]
