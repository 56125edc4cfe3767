"""Triton kernels on the emulator, and before Huawei's compiler: `make test-kernels`."""

import pytest

pytestmark = pytest.mark.kernels
HEAD = "import torch, triton, triton.language as tl; from triton.language.math import sqrt\n"
ROWS = """
@triton.jit
def scaled(x):
    return x * sqrt(4.0).to(x.dtype) * SCALE / 2
SCALE = tl.constexpr(2)
@triton.jit
def norm(source, target, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * size + tl.arange(0, BLOCK)
    x = tl.load(source + at, mask=tl.arange(0, BLOCK) < size, other=0)
    tl.store(target + at, scaled(x) / x.sum(), mask=tl.arange(0, BLOCK) < size)
x = torch.rand(2, {size}, device="cuda", dtype=torch.{dtype})
y = torch.empty_like(x)
norm[(2,)](x, y, x.shape[1], BLOCK=triton.next_power_of_2(x.shape[1]))
torch.testing.assert_close(y, 2 * x / x.sum(1, keepdim=True))
y.sum().item()
"""
TUNED = """
from triton.language.extra.libdevice import tanh
@triton.autotune([triton.Config({{"BLOCK": size}}) for size in {sizes}], key=["size"])
@triton.jit
def bend(values, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + at, tanh(tl.load(values + at, mask=at < size)), mask=at < size)
x = torch.rand(200_000, device="cuda")
expected = x.tanh()
bend[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x))
torch.testing.assert_close(x, expected)
"""


def check(project, code, *options):
    project.write("job.py", HEAD + code)
    return project.check(*options, "job.py")


def test_bfloat16_and_a_helper_function_work_and_compile(project):
    report = check(project, ROWS.format(size=300, dtype="bfloat16"))
    assert (report["verdict"], report["results"], report["port"]) == ("ready", "same", "same")
    assert any("last stage" in each["what"] and each["operators"] == ["norm"] for each in report["unchecked"])


def test_a_block_that_must_hold_a_row_gets_no_smaller_size(project):
    (finding,) = check(project, ROWS.format(size=60_000, dtype="float32"), "--no-port")["findings"]
    assert (finding["topic"], finding["line"]) == ("kernel", 8)
    assert "A smaller BLOCK gives other values" in finding["fix"]


def test_a_refused_dtype_stands_at_its_line(project):
    findings = check(project, ROWS.format(size=8, dtype="float64"), "--no-port")["findings"]
    assert (findings[0]["severity"], findings[0]["topic"], findings[0]["line"]) == ("blocker", "kernel", 10)


@pytest.mark.parametrize(("sizes", "verdict"), [((131072, 1024), "ready"), ((131072, 65536), "blocked")])
def test_one_configuration_that_compiles_is_enough(project, sizes, verdict):
    report = check(project, TUNED.format(sizes=sizes), "--no-port")
    assert report["verdict"] == verdict
    assert all("Use `BLOCK=" in each["fix"] for each in report["findings"] if each["topic"] == "kernel")


def test_with_shapes_only_it_is_compiled_and_not_run(project):
    code = TUNED.format(sizes=(131072,)).replace("200_000", "2**32").rpartition("torch.testing")[0]
    findings = check(project, code, "--no-port", "--shapes-only", "--memory", "64GiB")["findings"]
    assert "its values were not compared" in findings[0]["fix"]


def test_a_captured_graph_replays_its_kernel(project):
    graph = """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    norm[(2,)](x, y, 4, BLOCK=4)
x.fill_(1)
graph.replay()
assert y.tolist() == [[0.5] * 4] * 2
"""
    project.write("job.py", HEAD + ROWS.format(size=4, dtype="float32") + graph)
    assert project.tool("run", "job.py").returncode == 0


def test_without_the_compiler_there_is_no_verdict(project, tmp_path, monkeypatch):
    from npu_notebook.cache import cache_folder

    (cache := tmp_path / "cache").mkdir()
    for each in cache_folder().iterdir():
        if not each.name.startswith("triton-ascend"):
            (cache / each.name).symlink_to(each)
    monkeypatch.setenv("NPU_NOTEBOOK_CACHE", str(cache))
    report = check(project, ROWS.format(size=8, dtype="float32"), "--no-port")
    assert report["verdict"] == "incomplete"
    assert any("doctor --install-triton" in each["what"] for each in report["unchecked"])
