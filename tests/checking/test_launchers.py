"""A project is checked as it is launched, and every Python in it is watched."""

import socket

import pytest

from npu_notebook import InputError, check
from npu_notebook.checking import running
from tests.support.processes import command

RANKS = """
import os, numpy, random, torch, torch.distributed as dist
dist.init_process_group("nccl")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
x = torch.ones(2).cuda()
dist.all_reduce(x)
assert x[0] == 2
for _ in range(numpy.random.default_rng().integers(99) + numpy.random.randint(99) + hash("a") % 99):
    x += 1
"""
ACCELERATE = """
import accelerate, torch
accelerator = accelerate.Accelerator()
assert accelerator.reduce(torch.ones(1, device=accelerator.device)) == 2
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "code"),
    [
        ("CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node 2 --master_port", RANKS),
        ("accelerate launch --multi_gpu --num_processes 2 --main_process_port", ACCELERATE),
    ],
    ids=["torchrun", "accelerate"],
)
def test_ranks_get_their_devices_and_a_port_that_is_free(project, launcher, code):
    with socket.socket() as taken:
        taken.bind(("", 0))
        project.write("job.py", code)
        project.write("go", f"#!/bin/bash\nset -e\nexport PYTHONPATH=.\n{launcher} {taken.getsockname()[1]} job.py\n")
        result = check("go", timeout=300)
    assert (result.verdict, result.port) == ("ready", "same"), (result.output, result.findings)


@pytest.mark.slow
def test_a_child_that_is_not_reached_is_named(project):
    project.write("other.py", "import time, torch\ntime.sleep(2)")
    project.write("go.sh", 'env -i "$(which python)" other.py\n')
    result = check("go.sh")
    assert (result.verdict, result.findings) == ("incomplete", ())
    assert "other.py" in result.unchecked[1].what
    assert "without the transfer" in command("run", "go.sh").stderr


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("open('data/train.bin')", "own failure, not Ascend's: a file is missing"),
        ("import argparse\nargparse.ArgumentParser().parse_args(['x'])", "own failure, not Ascend's: its arguments"),
        ("import sys\nsys.exit('no config\\n[ERROR] ERR99999 UNKNOWN application exception')", "was: no config"),
    ],
    ids=["data", "argument", "closing line"],
)
def test_a_crash_gets_its_true_cause(project, code, words):
    project.write("job.py", code)
    assert words in check("job.py").findings[0].what


def test_an_option_of_ours_after_the_path_gets_a_hint(project):
    project.write("job.py", "import argparse\nargparse.ArgumentParser().parse_args()")
    done = command("check", "job.py", "--steps", "3", check=False)
    assert "--steps goes to your program" in done.stderr
    assert "put it before the path" in " ".join(done.stdout.split())


def test_a_launcher_takes_no_nproc(project):
    project.write("go.sh", "")
    with pytest.raises(InputError, match="its own ranks"):
        check("go.sh", nproc=2)


@pytest.mark.slow
def test_runs_that_get_in_each_others_way_are_made_again_alone(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    project.write(
        "job.py", f"import socket\nserver = socket.create_server({address})\nimport torch\ntorch.ones(1).cuda() + 1"
    )
    assert check("job.py").port == "same"
    monkeypatch.setattr(running, "is_short_of_memory", lambda: True)
    assert check("job.py").port == "same"
