"""The wall time of the default `check`, relative to `run`. The goal is at most 3."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import show

JOB = """
import torch
from torch import nn
layer = nn.TransformerEncoderLayer({width}, 4, 4 * {width}, batch_first=True)
model = nn.TransformerEncoder(layer, {layers}).cuda()
optimizer = torch.optim.AdamW(model.parameters())
def plain_python(rounds):
    counts = {{}}
    for number in range(rounds):
        counts[number % 97] = counts.get(number % 97, 0) + len(str(number))
    return counts
for step in range({steps}):
    plain_python({python})
    loss = model(torch.randn({batch}, {length}, {width}).cuda()).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item())
"""
SIZES = ("width", "layers", "batch", "length", "steps", "python")
JOBS = {
    "a few small steps": (16, 1, 2, 4, 3, 0),
    "small steps": (16, 1, 2, 4, 4000, 0),
    "small steps with plain Python": (16, 1, 2, 4, 2000, 20_000),
    "large steps": (512, 4, 8, 128, 20, 0),
}


def seconds(command, folder):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "npu_notebook", command, "job.py"], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main(rounds=2):
    for name, sizes in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.py").write_text(JOB.format(**dict(zip(SIZES, sizes, strict=True))))
            pairs = [(seconds("run", folder), seconds("check", folder)) for _ in range(rounds)]
        run, check = map(min, zip(*pairs, strict=True))
        show(f"{name}, where run takes {run:.1f} s", check / run, goal=3)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
