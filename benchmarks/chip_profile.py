"""Reading a made-up trace of 1 GB, in a process of its own."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import seconds, show
from tests.support.chip_profile import write_profile


def main():
    with tempfile.TemporaryDirectory() as folder:
        size = (write_profile(Path(folder), steps=220_000) / "trace_view.json").stat().st_size / 1e9
        command = [sys.executable, "-m", "npu_notebook", "profile", folder]
        took = seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))
    show(f"A trace of {size:.2f} GB: time", took, 60, "s")
    show(f"A trace of {size:.2f} GB: memory", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6, 1, "GB")


if __name__ == "__main__":
    main()
