"""The small GPT, clean and with one fault at a time."""

import os
from pathlib import Path

import pytest

from npu_notebook import check


def first(result):
    finding = result.findings[0]
    return finding.severity, finding.topic, Path(finding.place.file).name, finding.source


def test_the_clean_project_is_ready_and_no_run_leaves_a_file(project):
    project.gpt()
    result = check("train.py")
    assert result.verdict == "ready"
    assert result.findings == ()
    assert result.needs_transfer is False
    assert {entry.name for entry in result.unchecked} == {"always"}
    assert not (project.folder / "loss.txt").exists()
    assert list((project.folder.parent / "scratch").glob("npu_notebook*")) == []


@pytest.mark.slow
def test_a_float64_matmul_blocks_with_no_fallback(project):
    line = "return self.head((x.to(x.device, wide) @ torch.eye(32, dtype=wide, device=x.device)).float())"
    project.gpt().plant("model.py", "return self.head(x)", f"wide = torch.float64\n        {line}")
    result = check("train.py", port=False, fallback=False)
    assert result.verdict == "blocked"
    assert first(result) == ("blocker", "operator", "model.py", line)
    assert "float64" in result.findings[0].what


@pytest.mark.parametrize(
    ("steps", "rounds"),
    [
        pytest.param(1, 3, id="stopped after one step"),
        pytest.param(None, 1, id="only one step", marks=pytest.mark.slow),
        pytest.param(None, 3, id="to the end", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_fallback_in_the_loop_is_slow(project, steps, rounds):
    line = "loss = logits.logcumsumexp(-1).mean()"
    project.gpt().plant("train.py", "    optimizer.zero_grad()", f"    {line}\n    optimizer.zero_grad()")
    project.plant("train.py", "range(3)", f"range({rounds})")
    result = check("train.py", steps=steps, port=False)
    assert result.verdict == "slow"
    assert first(result) == ("slow", "operator", "train.py", line)
    assert list(result.frame["severity"]).count("slow") == 1
    assert result.steps == (steps or rounds)


@pytest.mark.parametrize(
    "name", ["train.py", pytest.param("model.py", marks=pytest.mark.slow)], ids=["before torch", "after torch"]
)
def test_cupy_blocks(project, name):
    project.gpt().plant(name, "import torch\n", "import cupy\nimport torch\n")
    result = check("train.py")
    assert first(result) == ("blocker", "package", name, "import cupy")
    assert list(result.frame["severity"]).count("blocker") == 1
    assert result.port == "not run"


@pytest.mark.slow
def test_a_batch_too_large_for_the_chip_blocks(project):
    project.gpt().plant("train.py", "batch_size = 4", "batch_size = 4_000_000")
    result = check("train.py", steps=2, shapes_only=True, port=False)
    assert result.verdict == "blocked"
    assert first(result) == ("blocker", "memory", "model.py", "x = x + self.mlp(x)")


@pytest.mark.slow
def test_a_device_that_only_a_library_chooses_needs_the_transfer(project, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "chooser.py").write_text(
        "import torch\ndef best():\n    return 'cuda' if torch.cuda.is_available() else 'cpu'\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    project.gpt().plant("train.py", '"cuda" if torch.cuda.is_available() else "cpu"', "chooser.best()")
    project.plant("train.py", "import torch\n", "import chooser\nimport torch\n")
    result = check("train.py", steps=1)
    assert result.needs_transfer is True
    assert first(result) == ("note", "port", "train.py", "device = chooser.best()")
