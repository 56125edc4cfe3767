"""Runs small projects under the transfer, ports them in both styles, and runs them again with no transfer.

A case starts at `# %% name same` or `# %% name review`, and each of its files at `# file: PATH`. It runs `sh run.sh` if
it has that file, else main.py. `same` must print what it printed before, with nothing left for review. `review` may
instead have a review finding on a line that is marked `# here`.
"""

import contextlib
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import npu_notebook
from tests.porting.helpers import STYLES, write_files
from tests.support.isolation import run_in_fork

# In place of python, so that a launcher's last command runs in a fork, which has torch imported already.
RECORDER = 'python() { printf "%s\\n" "$@" > ../arguments; env -0 > ../variables; }; . ./run.sh'


def output(folder, switch_on):
    """What the project prints, and its traceback if it fails."""

    def run():
        os.chdir(folder)
        sys.argv, sys.path[0] = ["main.py"], str(folder)
        with open(folder.parent / "output", "w") as file, contextlib.redirect_stdout(file):
            if Path("run.sh").exists():
                print(subprocess.run(["sh", "-c", RECORDER], capture_output=True, text=True, check=True).stdout)
                sys.argv = Path("../arguments").read_text().splitlines()
                os.environ.update(each.split("=", 1) for each in Path("../variables").read_text().split("\0") if each)
            switch_on()
            runpy.run_module("main", run_name="__main__")

    failure = run_in_fork(run)
    return (folder.parent / "output").read_text(), failure


def before_and_after_a_port(case, backend):
    (wanted,), tmp_path = case.words, Path.cwd()
    pieces = re.split(r"^# file: (\S+)\n", case.body, flags=re.MULTILINE)[1:]
    files = dict(zip(pieces[::2], pieces[1::2], strict=True))
    before = output(write_files(tmp_path / "original", files), lambda: npu_notebook.enable("emulator", devices=2))
    assert before[1] == ""
    for style in STYLES:
        folder = write_files(tmp_path / style, files)
        frame = npu_notebook.port(folder, write=True, style=style).frame
        reviews = frame[frame["action"] == "review"]
        assert npu_notebook.port(folder, style=style).diff == "", "a second port must change nothing"
        if wanted == "review" and reviews["source"].str.contains("# here").any():
            continue
        assert output(folder, lambda: npu_notebook.emulate(devices=2)) == before, style
        if wanted == "same" and style == "ascend":
            assert reviews[["source", "note"]].to_numpy().tolist() == []
