import os
import signal
import threading
import time

import psutil
import pytest
import torch

import npu_notebook
from npu_notebook.launch import ranks
from tests.support.notebook import Notebook

pytestmark = pytest.mark.transfer
START = "%load_ext npu_notebook\nimport os, time, torch, torch.distributed as dist\nfrom torch import nn"
JOIN = "%%npu_distributed --nproc 2\ndist.init_process_group('nccl')\nrank = dist.get_rank()\n"
COLLECTIVES = """
mine = lambda: torch.tensor([rank + 1.0, 10.0], device="cuda")
room = lambda *shape: torch.zeros(*shape or (2,), device="cuda")
def after(collective, result, *arguments, **options):
    collective(result, *arguments, async_op=True, **options).wait()
    return torch.stack(result).tolist() if isinstance(result, list) else result.tolist()
assert after(dist.all_reduce, mine()) == [3, 20] and after(dist.all_reduce, mine(), dist.ReduceOp.AVG) == [1.5, 10]
counts = lambda: torch.tensor([rank + 2, -rank - 2], device="cuda")
assert after(dist.all_reduce, counts(), dist.ReduceOp.AVG) == [2, -2]
assert after(dist.reduce, counts(), 0, dist.ReduceOp.AVG) == [[2, -2], [3, -3]][rank]
assert after(dist.reduce_scatter_tensor, room(1).long(), counts(), dist.ReduceOp.AVG) == [[2], [-2]][rank]
assert after(dist.broadcast, mine(), 1) == [2, 10] and after(dist.reduce, mine(), 0) == [[3, 20], [2, 10]][rank]
assert after(dist.all_gather, [room(), room()], mine()) == [[1, 10], [2, 10]]
assert after(dist.all_gather_into_tensor, room(4), mine()) == [1, 10, 2, 10]
assert after(dist.reduce_scatter_tensor, room(1), mine()) == [[3], [20]][rank]
assert after(dist.reduce_scatter, room(), [mine(), -mine()]) == [[3, 20], [-3, -20]][rank]
assert after(dist.all_to_all_single, room(), mine()) == [[1, 2], [10, 10]][rank]
assert after(dist.all_to_all, [room(), room()], [mine(), mine()]) == [[1, 10], [2, 10]]
assert after(dist.scatter, room(), None if rank else [mine(), -mine()]) == [[1, 10], [-1, -10]][rank]
dist.gather(mine(), gathered := None if rank else [room(), room()])
assert rank or gathered[1].tolist() == [2, 10]
got = room()
for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, mine(), 1 - rank), dist.P2POp(dist.irecv, got, 1 - rank)]):
    work.wait()
assert got.tolist() == [2 - rank, 10]
alone = dist.new_group([1])
assert not rank or after(dist.all_reduce, mine(), group=alone) == [2, 10]
dist.all_gather_object(names := [None, None], f"rank {rank}")
dist.barrier()
refused = []
for tensor, op in ((torch.ones(1, dtype=torch.float64).cuda(), dist.ReduceOp.SUM), (mine().int(), dist.ReduceOp.BAND)):
    try:
        dist.all_reduce(tensor, op)
    except RuntimeError as error:
        refused.append(str(error).splitlines()[0])
names, refused
"""
MODEL = """
class Net(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
def gradient(model, x, layer):
    model(x).square().mean().backward()
    return layer.weight.grad
data = torch.randn(8, 4).cuda()
model = Net().cuda()
want = gradient(model, data, model[0]).cpu()
"""
SHARDED = """
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard, distribute_tensor
print("hello from", rank)
plain, sharded = (nn.SyncBatchNorm.convert_sync_batchnorm(Net()).cuda() for _ in range(2))
ddp = gradient(nn.parallel.DistributedDataParallel(plain, device_ids=[rank]), data.chunk(2)[rank], plain[0])
mesh = dist.init_device_mesh("cuda", (2,))
fsdp = gradient(fully_shard(sharded, mesh=mesh), data.chunk(2)[rank], sharded[0]).full_tensor()
ddp, fsdp, (distribute_tensor(data, mesh, [Shard(0)]) * 2).sum().full_tensor()
"""


def assert_nothing_is_left():
    assert [child for child in psutil.Process().children(recursive=True) if child.status() != "zombie"] == []


def test_every_collective_works_and_hccls_limits_hold():
    refused = ["HCCL allreduce: Unsupported data type at::kDouble", "Cannot use ReduceOp.BAND with HCCL"]
    assert Notebook(START).run(JOIN + COLLECTIVES).values == [(["rank 0", "rank 1"], refused)] * 2


def test_a_group_with_a_device_id_can_be_divided_into_a_mesh():
    cell = """%%npu_distributed --nproc 2
dist.init_process_group("nccl", device_id=torch.device("cuda", torch.cuda.current_device()))
[group.size() for group in dist.init_device_mesh("cuda", (1, 2)).get_all_groups()]
"""
    assert Notebook(START).run(cell).values == [[1, 2]] * 2


def test_ddp_and_fsdp2_give_the_gradients_of_one_process_on_the_joined_batch():
    notebook = Notebook(START, MODEL)
    for ddp, fsdp, total in notebook.run(JOIN + SHARDED).values:
        torch.testing.assert_close((ddp, fsdp), (notebook.namespace["want"],) * 2)
        torch.testing.assert_close(total, notebook.namespace["data"].sum().cpu() * 2)
    assert "[rank 1] hello from 1" in notebook.shown
    calls = npu_notebook.calls().query("after == 'hccl'")
    assert sorted(calls[["cell", "line", "rank"]].to_numpy().tolist()) == [[3, 2, 0], [3, 2, 1]]


@pytest.mark.parametrize(
    ("fault", "said"), [("1 / 0", "Cell In[2], line 5"), ("os.kill(os.getpid(), 9)", "killed by SIGKILL")]
)
def test_a_rank_that_fails_mid_collective_is_named_first(fault, said):
    notebook = Notebook(START)
    error = notebook.attempt(f"{JOIN}if rank:\n    {fault}\ndist.all_reduce(torch.ones(1).cuda())").error_in_exec
    assert str(error).startswith("rank 1 ") and said in notebook.shown.partition("\nrank 0:")[0]
    assert_nothing_is_left()


def test_a_killed_rank_is_named_when_the_launcher_looks_late(monkeypatch):
    """Later than the notebook waits for anything else, and although the peer's error does not tell of it."""
    monkeypatch.setattr(ranks, "_SECONDS_TO_FAIL", 0)
    cell = """dist.barrier()
if rank:
    import subprocess  # whose child, unlike os.system's, does not keep this rank's sockets open
    subprocess.run(f"kill -STOP {os.getppid()}; (sleep 1; kill -CONT {os.getppid()}) &", shell=True)
    os.kill(os.getpid(), 9)
import psutil
while all(each.status() != "zombie" for each in psutil.Process(os.getppid()).children()):
    time.sleep(0.01)
raise ValueError("not the cause")
"""
    error = str(Notebook(START).attempt(JOIN + cell).error_in_exec)
    assert error.startswith("rank 1 died: The process was killed by SIGKILL")


def test_unseeded_ranks_draw_differently_from_every_generator():
    cell = """%%npu_distributed --nproc 2
import random, numpy
torch.rand(4).tolist(), torch.rand(4, device="cuda").tolist(), numpy.random.rand(), random.random()
"""
    first, second = Notebook(START).run(cell).values
    assert [mine for mine, theirs in zip(first, second, strict=True) if mine == theirs] == []


def test_out_holds_no_values_after_a_failure():
    notebook = Notebook(START, "totals = [1, 2]")
    assert "ZeroDivisionError" in str(notebook.attempt("%%npu_distributed -n 1 --out totals\n1 / 0").error_in_exec)
    assert "totals" not in notebook.namespace


def test_a_timeout_and_an_interrupt_leave_no_process():
    def interrupt():
        while not os.path.exists("running"):
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    notebook = Notebook(START)
    assert "timeout" in str(
        notebook.attempt("%%npu_distributed --nproc 2 --timeout 0.5\ntime.sleep(600)").error_in_exec
    )
    assert_nothing_is_left()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    result = notebook.attempt("%%npu_distributed --nproc 2\nopen('running', 'w')\ntime.sleep(600)")
    assert isinstance(result.error_in_exec, KeyboardInterrupt)
    assert_nothing_is_left()


def test_what_cannot_work_is_refused_before_any_rank_starts():
    notebook = Notebook(START, "lines = (line for line in 'ab')")
    assert "--devices 3" in str(notebook.attempt("%%npu_distributed --nproc 3\n1").error_in_exec)
    assert "`lines`" in str(notebook.attempt("%%npu_distributed\nnext(lines)").error_in_exec)
