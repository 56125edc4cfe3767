"""The kinds of fault that first tries on other people's projects showed."""

import pytest

from npu_notebook import check

pytestmark = pytest.mark.slow
START = """
import queue, threading, torch
from torch.utils.data import DataLoader
model, other = torch.nn.Linear(4, 4).cuda(), torch.nn.Linear(4, 4).cuda()
optimizer, x = torch.optim.SGD(model.parameters(), 0.01), torch.ones(64, 4)
def step(batch=x):
    model(batch.cuda()).sum().backward()
    optimizer.step()
"""
TRAINED = "for _ in range(99):\n    step()\n"
WORKING = {
    "an evaluation that needs all its batches": TRAINED
    + "torch.cat([model(b.cuda()) for b in DataLoader(x, 2)]) - x.cuda()",
    "a strict export": TRAINED + "torch.export.export(torch.nn.Sequential(model), (x.cuda(),), strict=True)",
    "an endless generator": TRAINED
    + "def forever():\n    while True:\n        yield x.cuda()\nfeed = forever()\n[model(next(feed)) for _ in range(40)]",
}
BROKEN = {
    "a second optimizer that seldom steps": """
rare = torch.optim.SGD(other.parameters())
for number in range(99):
    step()
    if number % 5 == 4:
        other(x)
        rare.step()
""",
    "a second training that accumulates": TRAINED
    + """
optimizer = torch.optim.SGD(other.parameters())
for number, batch in enumerate(DataLoader(x)):
    other(batch.cuda()).sum().backward()
    if number == 5:
        other(x)
""",
    "a handler that only sometimes raises": """
for _ in range(3):
    step()
    try:
        other(x)
    except RuntimeError:
        if x.numel():
            continue
        raise
""",
    "a data set on the device": """
data, encoder = torch.zeros(10**7, 4).cuda(), torch.nn.Linear(512, 512)
for _ in range(99):
    encoder(torch.ones(64, 512))
    step(data[torch.arange(8).cuda()])
""",
}


@pytest.mark.parametrize("code", WORKING.values(), ids=WORKING)
def test_a_program_that_works_is_ready(project, code):
    project.write("job.py", START + code)
    result = check("job.py", steps=3, port=False)
    assert result.verdict == "ready", result.output


@pytest.mark.parametrize("code", BROKEN.values(), ids=BROKEN)
def test_a_program_that_is_broken_is_blocked(project, code):
    project.write("job.py", START + code)
    assert check("job.py", steps=3, port=False).findings[0].source in ("other(x)", "encoder(torch.ones(64, 512))")


@pytest.mark.parametrize(
    ("launcher", "found"),
    [
        ("python job.py\npython jbo.py\necho done", [("go.sh", 2)]),
        ("nohup python job.py > log 2>&1 &", []),
        ("python job.py broken > log 2>&1", [("job.py", 10)]),
    ],
    ids=["goes on", "background", "log"],
)
def test_a_launcher_hides_nothing(project, launcher, found):
    project.write("job.py", f"{START}step()\nif __import__('sys').argv[1:]:\n    other(x)\n")
    project.write("go.sh", launcher)
    assert [each.place[1:] for each in check("go.sh", port=False).findings] == found


def test_a_port_that_fails_after_the_training_differs(project):
    project.write("job.py", START + TRAINED + '{True: 1}[getattr(torch, "aduc"[::-1]).is_available()]')
    assert check("job.py", steps=3).port == "differs"


def test_a_port_leaves_a_flag_for_cuda_that_has_a_twin_for_the_npu(project):
    project.write(
        "job.py",
        """
        import torch
        where = torch.ones(1).cuda().add(1).device
        is_cuda = where.type == "cuda"
        is_npu = where.type == "npu"
        if is_cuda:
            torch.cuda.Stream()
        elif is_npu:
            torch.npu.Stream()
        """,
    )
    assert check("job.py").port == "same"
