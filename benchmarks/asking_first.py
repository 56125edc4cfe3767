"""What the workarounds cost a step that needs none, on the real torch_npu over the stand-in."""

import statistics
import subprocess
import sys

import torch

import npu_notebook
from benchmarks.measuring import seconds, show
from benchmarks.models import GPT, training_step

ROUNDS, WARM_UP, STEPS = 21, 5, 15


def on_the_wheel():
    """The model is tiny, so the step's time is nearly all the host's."""
    torch.set_num_threads(1)
    npu_notebook.enable("ascend", strict=True)
    for dtype in (torch.float32, torch.bfloat16):
        step, ratios = training_step(GPT(width=16, context=8).to(dtype), "npu", batch_size=2), []
        for _ in range(ROUNDS):
            times = []
            for strict in (False, True):
                npu_notebook.enable(strict=strict)
                times.append(min([seconds(step) for _ in range(WARM_UP + STEPS)][WARM_UP:]))
            ratios.append(times[0] / times[1])
        show(f"A step in {dtype}, with workarounds against without", statistics.median(ratios), 1.02, "×")


if __name__ == "__main__":
    if sys.argv[1:]:
        on_the_wheel()
    else:
        from tests.cann_stand_in import environment

        subprocess.run([sys.executable, "-m", "benchmarks.asking_first", "wheel"], env=environment(), check=True)
