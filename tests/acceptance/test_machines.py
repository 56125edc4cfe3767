"""The emulator and `explain` agree with the machines that people have. The sources are in ../facts."""

import json

import pytest


@pytest.mark.parametrize(("chip", "gib"), [("Ascend910B4", 29.5), ("Ascend910B2", 60.96), ("Ascend910_9391", 61.27)])
def test_a_chip_has_the_memory_that_torch_is_told(project, chip, gib):
    [device] = json.loads(project.tool("devices", "--backend", "emulator", "--chip", chip, "--format", "json").stdout)
    assert device["total_memory"] / 2**30 == pytest.approx(gib, abs=0.5)


def test_a_chip_that_is_known_only_from_npu_smi(project):
    [device] = json.loads(
        project.tool("devices", "--backend", "emulator", "--chip", "Ascend910B4-1", "--format", "json").stdout
    )
    assert 60 < device["total_memory"] / 2**30 < 64


@pytest.mark.slow
def test_sparse_calls_that_torch_npu_has(project):
    project.write(
        "job.py",
        """
        import torch
        torch.eye(4).to_sparse().cuda().to_dense()
        table = torch.nn.Embedding(9, 4, sparse=True).cuda()
        table(torch.tensor([1, 2]).cuda()).sum().backward()
        torch.optim.SGD(table.parameters(), 0.1).step()
    """,
    )
    assert project.check("--no-port", "job.py")["verdict"] != "blocked"


def test_sparse_calls_that_torch_npu_lacks(project):
    project.write("job.py", "import torch\ntorch.sparse.mm(torch.eye(4).to_sparse().cuda(), torch.ones(4, 2).cuda())\n")
    assert project.tool("run", "--strict", "job.py").returncode == 1


def test_a_chip_with_unverified_limits_is_not_plainly_ready(project):
    project.training(steps=2)
    report = project.check("--chip", "Ascend310P3", "--no-port", "train.py")
    assert "jit_compile" in json.dumps(report["findings"])
    assert report["verdict"] != "ready"


LOGS = {
    "a kernel that is missing": (
        "RuntimeError: OPS function error: AvgPool3DGrad, error code is 500002\n"
        "EZ3003: No supported Ops kernel and engine are found for [AvgPool3DGrad7], optype [AvgPool3DGrad].",
        "avgpool3d",
    ),
    "a kernel that wants another dtype": (
        "EZ3002: Optype [DynamicRNN] of Ops kernel [AIcoreEngine] is unsupported. Reason: data type DT_FLOAT of input [x] is not "
        "supported. All supported data type and format of tensor input0.x is: Data Type: {DT_FLOAT16}Format:{FRACTAL_NZ}\n"
        "EZ3003: No supported Ops kernel and engine are found for [DynamicRNN3], optype [DynamicRNN].",
        "float16",
    ),
    "an older spelling": (
        "RuntimeError: NPU contiguous operator only supportted contiguous memory format.",
        "channels_last",
    ),
}


@pytest.mark.parametrize(("log", "word"), LOGS.values(), ids=LOGS)
def test_explain_names_what_the_log_names(project, log, word):
    rows = json.loads(project.tool("explain", "--format", "json", log).stdout)
    assert word in f"{rows[0]['cause']} {rows[0]['fix']}".lower().replace("avg_pool", "avgpool")
