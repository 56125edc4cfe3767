import pytest

import npu_notebook
from tests.porting.helpers import STYLES
from tests.support.processes import command, python


@pytest.mark.emulate
@pytest.mark.parametrize("style", STYLES)
def test_ported_code_runs_with_no_transfer(style, ported):
    source = """
import torch
device = torch.device(f"cuda:{1}" if torch.cuda.is_available() else "cpu")
torch.cuda.set_device(device)
with torch.cuda.amp.autocast(), torch.cuda.nvtx.range("step"):
    y = torch.nn.Linear(1, 1).cuda()(torch.ones(1).cuda(non_blocking=True))
result = str(y.device), y.dtype.itemsize, y.is_cuda + 0, y.device.type == "cuda", torch.amp.GradScaler().is_enabled()
"""
    text, _ = ported(source, style=style)
    exec(text, names := {})
    assert names["result"] == ("npu:1", 2, 1, True, True)
    assert ("npu" in text) == (style == "ascend")


def test_the_command_prints_the_diff(project):
    assert "+torch.ones(1).npu()" in command("port", project / "train.py").stdout


def test_copies_are_whole_and_the_originals_stay(project):
    out = project / "ported"
    for _ in range(2):
        npu_notebook.port(project, out=out)
    assert ".npu()" in (out / "train.py").read_text()
    assert ".cuda()" in (project / "train.py").read_text()
    assert (out / "notes.txt").exists()
    assert not (out / "ported").exists()
    assert (out / "train.py").stat().st_mode & 0o777 == 0o750


def test_copies_may_not_replace_the_originals(project):
    with pytest.raises(npu_notebook.InputError, match="--write"):
        npu_notebook.port(project / "train.py", out=project)


def test_porting_needs_no_torch(project):
    python(f"import sys, npu_notebook; sys.modules['torch'] = None; assert npu_notebook.port({str(project)!r}).diff")
