"""What ran, and what the program hid."""

import pytest

from npu_notebook import check
from npu_notebook.ui.check.view import CheckView

HIDING = """
import concurrent.futures, contextlib, torch
x = torch.ones(2).cuda() + 1
try:
    x.numpy()
except Exception:
    pass
with contextlib.suppress(AttributeError):
    x.cuda().nothing
concurrent.futures.ThreadPoolExecutor().submit(lambda: x + torch.ones(2)).exception()
try:
    int("a")
except ValueError:
    pass
try:
    import not_installed
except ImportError:
    pass
"""
WATCHED = """
import numba, torch
@torch.compile(fullgraph=True)
def compiled(x):
    "Its docstring."
    for _ in range(2):
        try:
            x = x + torch.ones(2, device="cuda") * [1][0]
        except IndexError:
            pass
    return x
@numba.njit
def jitted(n):
    for _ in range(2):
        n = abs(n)
    return n
def unused(device):
    return torch.ones(1, device=device)
def plain():
    pass
model = torch.compile(torch.nn.Linear(2, 2).cuda(), fullgraph=True)
optimizer = torch.optim.SGD(model.parameters())
while True:
    model(compiled(torch.ones(2).cuda())).sum().backward()
    optimizer.step()
model(compiled(torch.ones(2).cuda()))
assert (jitted(-1), compiled.__doc__) == (1, "Its docstring.")
"""


def test_an_error_that_is_swallowed_around_device_code_is_a_finding(project):
    project.write("job.py", HIDING)
    assert sorted(each.place.line for each in check("job.py", port=False).findings) == [4, 8, 9]


@pytest.mark.slow
def test_probes_change_nothing_and_the_headline_counts_what_did_not_run(project):
    project.write("job.py", WATCHED)
    project.write("never_loaded.py", "def f(x):\n    return x.cuda()\n")
    result = check("job.py", steps=2)
    assert (result.verdict, result.port) == ("ready", "same"), result.output
    functions = next(entry.places for entry in result.unchecked if entry.name == "functions")
    assert [place.line for place in functions] == [16]
    assert "1 function with device code did not run" in CheckView(result).headline()


@pytest.mark.slow
def test_a_pools_worker_is_heard_although_the_pool_ends_it(project):
    project.write(
        "job.py",
        """
        import multiprocessing, torch
        def work(_):
            return torch.linalg.eigh(torch.ones(4, 4).cuda())[0].tolist()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(work, range(5))
        """,
    )
    result = check("job.py")
    assert (result.verdict, result.findings[0].place.line, result.port) == ("slow", 3, "same")


@pytest.mark.slow
def test_a_fallback_while_the_model_is_built_is_no_finding_and_one_in_backward_is_at_its_forward_line(project):
    project.write(
        "job.py",
        """
        import torch
        w = torch.randn(64, 64, device="cuda", requires_grad=True)
        starts = [torch.linalg.eigh(w.detach()) for _ in range(4)]
        optimizer = torch.optim.SGD([w])
        for _ in range(3):
            chosen = w[w > 0]
            chosen.sum().backward()
            optimizer.step()
        """,
    )
    (finding,) = check("job.py", port=False).findings
    assert finding.place.line == 6
    assert "% of the work" in finding.what


def test_what_the_emulator_lacks_is_not_held_against_the_program(project):
    project.write("job.py", "import torch, torch_npu\ntorch.ones(1).cuda() + 1\ntorch_npu.npu._private")
    result = check("job.py")
    assert (result.verdict, result.findings) == ("incomplete", ())
