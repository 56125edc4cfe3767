"""With shapes only, the first and the last rank stand for all."""

import pytest

from tests.acceptance.conftest import project  # noqa: F401

pytestmark = pytest.mark.slow
JOB = """
import os, torch, torch.distributed as dist
dist.init_process_group("nccl")
me, size = dist.get_rank(), dist.get_world_size()
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
{}
dist.destroy_process_group()
"""
SHARDED = """
from torch.distributed.fsdp import fully_shard
name = [str(os.getpid()) if not me else None]
dist.broadcast_object_list(name, group=dist.new_group(backend="gloo"))
count, everyone = torch.ones(1, device="cuda"), [None] * size
dist.all_reduce(count)
dist.all_gather_object(everyone, name)
dist.barrier()
assert count.item() == size and everyone == [name] * size
model = fully_shard(torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(2))))
small = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4096, 2).cuda())
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(2):
    small(model(torch.ones(8, 4096, device="cuda"))).sum().backward()
    optimizer.step()
"""
PIPELINE = """
x = torch.ones(1, device="cuda")
if me:
    dist.recv(x, me - 1)
if me + 1 != size:
    dist.send(x, me + 1)
"""


def check(project, code, ranks):  # noqa: F811
    project.write("job.py", JOB.format(code))
    report = project.check("--shapes-only", "--no-port", "--nproc", ranks, "job.py")
    return report, next(each["what"] for each in report["unchecked"] if each["name"] == "ranks")


def test_many_ranks_get_an_answer_from_two(project):  # noqa: F811
    report, said = check(project, SHARDED, 64)
    assert (report["verdict"], report["steps"]) == ("ready", 2)
    assert "only the first and the last ran" in said


def test_the_peak_is_that_of_all_ranks_running(project):  # noqa: F811
    two, _ = check(project, SHARDED, 3)
    every, said = check(project, f"{SHARDED}rank = me\nif rank == 1: pass", 3)
    assert "singles out a rank" in said
    assert two["peak"] == every["peak"]


@pytest.mark.parametrize(("ranks", "verdict"), [(3, "ready"), (64, "incomplete")])
def test_a_pipeline_needs_all_its_ranks(project, ranks, verdict):  # noqa: F811
    report, said = check(project, PIPELINE, ranks)
    assert report["verdict"] == verdict
    assert "pipeline" in said
