"""Code that trains and serves language models."""

import json
import zipfile

import pytest


def test_a_captured_cache_step_follows_its_lengths(project):
    project.write(
        "job.py",
        """
        import torch
        from flash_attn import flash_attn_with_kvcache
        make = lambda *size: torch.randn(*size, device="cuda", dtype=torch.float16)
        query, keys, values = make(1, 1, 2, 16), make(2, 256, 2, 16), make(2, 256, 2, 16)
        used, pages = (torch.tensor(each, dtype=torch.int32, device="cuda") for each in ([2], [[1, 0]]))
        attend = lambda: flash_attn_with_kvcache(query, keys, values, cache_seqlens=used, block_table=pages)
        attend()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = attend()
        used.fill_(300)
        graph.replay()
        torch.testing.assert_close(out, attend(), atol=2e-3, rtol=0)
    """,
    )
    assert project.check("job.py")["verdict"] == "ready"


@pytest.mark.parametrize(
    "read", [pytest.param(each, marks=pytest.mark.slow) for each in ("x.item()", "x.tolist()[0]", "x.cpu()[0]")]
)
def test_no_value_is_read_during_capture(project, read):
    project.write(
        "job.py",
        f"import torch\nx = torch.ones(1, device='cuda')\nwith torch.cuda.graph(torch.cuda.CUDAGraph()):\n    x * {read}\n",
    )
    report = project.check("--no-port", "job.py")
    assert report["verdict"] == "blocked"
    assert "captur" in report["findings"][0]["fix"]


def test_the_wheel_of_a_ported_package_has_its_substitutes(project):
    project.write(
        "pyproject.toml",
        '[project]\nname = "demo"\nversion = "1"\n[tool.setuptools.packages.find]\ninclude = ["demo*"]\n',
    )
    project.write("demo/__init__.py", "from demo.parts.mixer import flash_attn_func\n")
    project.write(
        "demo/parts/mixer.py",
        "from flash_attn import flash_attn_func\n\ndef attend(q):\n    return flash_attn_func(q, q, q)\n",
    )
    project.tool("port", ".", "--write")
    project.python("-c", "from setuptools import build_meta; build_meta.build_wheel('dist')")
    assert any("npu_substitutes" in name for name in zipfile.ZipFile(next(project.root.glob("dist/*.whl"))).namelist())


@pytest.mark.parametrize(
    "code",
    [
        "import torch\ndef f(a, s):\n    return torch._scaled_mm(a, a.t(), s, s)",
        "import torch\ndef f(x, w, z):\n    return torch.ops.aten._weight_int4pack_mm(x, w, 32, z)",
        "from torch.nn.attention.flex_attention import flex_attention\ndef f(q):\n    return flex_attention(q.cuda(), q.cuda(), q.cuda())",
        "import dgl\ndgl.graph(([0], [1])).to('cuda')",
        "import torchrec",
    ],
    ids=["float8", "int4", "flex_attention", "dgl", "torchrec"],
)
def test_the_scan_names_it(project, code):
    project.write("job.py", code + "\n")
    assert "review" in [row["action"] for row in json.loads(project.tool("scan", ".", "--format", "json").stdout)]


@pytest.mark.slow
def test_the_largest_batch_that_fits(project):
    project.write(
        "train.py",
        """
        import argparse, torch
        from torch import nn
        parser = argparse.ArgumentParser()
        parser.add_argument("--batch-size", type=int)
        batch = parser.parse_args().batch_size
        model = nn.Sequential(*(nn.Sequential(nn.Linear(4096, 4096), nn.GELU()) for _ in range(12))).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        while True:
            model(torch.randn(batch, 1024, 4096, device="cuda")).mean().backward()
            optimizer.step()
    """,
    )
    options = "--shapes-only", "--steps", "2", "--no-port"
    largest = project.check(*options, "--largest=--batch-size", "train.py", "--batch-size", "4")["largest"]
    assert project.check(*options, "train.py", "--batch-size", largest)["verdict"] == "ready"
    assert project.check(*options, "train.py", "--batch-size", int(largest * 1.2) + 1)["verdict"] == "blocked"


KERNEL = """
    import torch, triton, triton.language as tl
    @triton.jit
    def double(source, target, size, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(source + at, mask=at < size)
        tl.store(target + at, x + tl.exp(x), mask=at < size)
    x = torch.rand(100_000, device="cuda")
    y = torch.empty_like(x)
    double[(triton.cdiv(len(x), {0}),)](x, y, len(x), BLOCK={0})
    torch.testing.assert_close(y, x + x.exp())
"""


@pytest.mark.kernels
def test_a_triton_kernel_runs_and_meets_huaweis_compiler(project):
    """It needs triton, and `npu-notebook doctor --install-triton`."""
    project.write("job.py", KERNEL.format(1024))
    assert project.check("job.py")["verdict"] == "ready"
    project.write("job.py", KERNEL.format(65536))
    first = project.check("job.py")["findings"][0]
    assert (first["severity"], first["topic"]) == ("blocker", "kernel")
    assert "BLOCK" in first["fix"]
