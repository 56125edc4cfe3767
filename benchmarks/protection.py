"""What the view of the files adds to a trial run, for a project of 20,000 files and 50 GB of sparse data."""

import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import seconds, show
from npu_notebook.launch.protection.trial import Trial, protect

FILES, LARGE_FILES, GOALS = 20_000, 10, {"overlay": 1, "copy": None}


def make_project(root):
    for number in range(FILES):
        (folder := root / f"part{number // 200}").mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_bytes(bytes(2000))
    for number in range(LARGE_FILES):
        with (root / f"shard{number}.bin").open("wb") as file:
            file.truncate(5 * 10**9)


def trial(root, mechanism):
    """With the search for a mechanism, and the removal of the view."""
    protection = replace(protect(root), mechanism=mechanism)
    with Trial(protection, ["/bin/sh", "-c", "echo new > shard0.bin"], root) as run:
        assert run.start(os.environ).wait() == 0
        assert run.outcome().changed == [str(root / "shard0.bin")]


def main(rounds=5):
    with tempfile.TemporaryDirectory() as folder:
        make_project(root := Path(folder).resolve())
        for mechanism, goal in GOALS.items():
            times = [seconds(lambda: trial(root, mechanism)) for _ in range(rounds)]  # noqa: B023
            show(f"one run's view, as {mechanism}", statistics.median(times), goal, "s")


if __name__ == "__main__":
    main()
