"""Scanning 2,000 generated notebooks of about 270 kB, each with 14 kB of code, and a quarter as many."""

import ast
import base64
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import models
from benchmarks.measuring import seconds, show
from npu_notebook.porting.workers import map_on_cores

CUDA_CELLS = (
    "!nvidia-smi\n%matplotlib inline\nimport torch",
    'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")',
    "model = GPT().cuda()\nscaler = torch.cuda.amp.GradScaler(enabled=device.type == 'cuda')",
)


def notebook(number):
    pieces = Path(models.__file__).read_text().split("\n\n\n")
    image = {"image/png": base64.b64encode(random.Random(number).randbytes(6800)).decode()}
    cells = [
        {
            "cell_type": "code",
            "execution_count": index,
            "metadata": {},
            "outputs": [{"output_type": "display_data", "data": image, "metadata": {}}],
            "source": f"{source}\nseed = {number}".splitlines(keepends=True),
        }
        for index, source in enumerate([*CUDA_CELLS, *pieces * 5])
    ]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)


def parse(path):
    """The least that any scan must do. The first cell holds magics."""
    for cell in json.loads(path.read_bytes())["cells"][1:]:
        ast.parse("".join(cell["source"]))


def scan_and_parse_seconds(count):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.ipynb") for number in range(count)]
        for number, path in enumerate(paths):
            path.write_text(notebook(number))
        command = [sys.executable, "-m", "npu_notebook", "scan", folder, "--format", "csv"]
        scanning = seconds(lambda: subprocess.run(command, capture_output=True, check=True))
        return scanning, seconds(lambda: list(map_on_cores(parse, paths)))


def main():
    (few, _), (many, parsing) = scan_and_parse_seconds(500), scan_and_parse_seconds(2000)
    show(f"Scanning 2,000 notebooks of {len(notebook(0)) // 1000} kB", many, 12, "s")
    show("Against only reading and parsing them", many / parsing, unit="×")
    show("Against 500 notebooks", many / few, 4.4, "×")


if __name__ == "__main__":
    main()
