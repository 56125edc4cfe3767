"""What earlier cells and the next step mean for a verdict."""

import pytest
import torch

import npu_notebook
from npu_notebook.ui.memory.view import MemoryView
from tests.support.notebook import Notebook

LAYER = "torch.nn.Linear(3000, 3000, bias=False, device='cuda')"


@pytest.mark.transfer(memory="64MiB")
@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        pytest.param(f"new = {LAYER}", "Freeing that is enough: del old, optimizer", id="another name"),
        pytest.param(f"old = {LAYER}", "Freeing that is enough: del old, optimizer", id="the same name"),
        pytest.param("copy = old.weight.clone()", None, id="it is used"),
    ],
)
def test_a_model_from_an_earlier_cell_is_named(cell, advice):
    notebook = Notebook()
    notebook.run(f"%load_ext npu_notebook\nimport torch\nold = {LAYER}\noptimizer = torch.optim.SGD(old.parameters())")
    text = notebook.run(f"%%npu_memory\n{cell}").text()
    assert "does not fit" in text
    assert advice in text if advice else "left over" not in text


@pytest.mark.transfer(shapes_only=True, memory="9GiB")
@pytest.mark.parametrize(("steps", "rows", "fits"), [(1, 24576, None), (2, 24576, False), (1, 8, True)])
def test_one_step_gives_a_verdict_only_if_the_next_fits_too(steps, rows, fits):
    model = torch.nn.Linear(16384, 16384).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    with npu_notebook.memory() as result:
        for _ in range(steps):
            model(torch.ones(rows, 16384).cuda()).sin().sum().backward()
            optimizer.step()
    assert result.fits is fits
    assert ("Run two steps" in MemoryView(result).text()) == (fits is None)


@pytest.mark.transfer(shapes_only=True)
def test_what_a_fused_operator_would_save_is_said_at_its_line_and_is_about_right():
    import torch_npu

    def measured(norm):
        with npu_notebook.memory() as result:
            y = x
            for _ in range(16):
                y = norm(y) * 2
        return result

    x, weight = (
        torch.ones(size, device="cuda", dtype=torch.bfloat16, requires_grad=True) for size in ((32768, 4096), 4096)
    )
    plain = measured(lambda y: torch.nn.functional.rms_norm(y, (4096,), weight))
    fused = measured(lambda y: torch_npu.npu_rms_norm(y, weight)[0])
    (found,) = plain.fullest.fusable
    assert "functional.rms_norm" in found.source and "npu_rms_norm" in MemoryView(plain).text()
    assert found.bytes == pytest.approx(plain.peak - fused.peak, rel=0.15)
    assert fused.fullest.fusable == ()
