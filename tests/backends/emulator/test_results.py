"""What torch_npu returns or takes differently from torch, and the emulator with it."""

import pytest
import torch

import npu_notebook

pytestmark = [pytest.mark.emulate, pytest.mark.filterwarnings("ignore::npu_notebook.calllog.findings.ChipLimitWarning")]


@pytest.mark.parametrize(
    "compute", [torch.relu, lambda x: x + x, lambda x: x.isclose(x)], ids=["relu", "add", "composite"]
)
def test_a_result_is_contiguous_where_the_cpu_keeps_its_inputs_strides(compute):
    x = torch.arange(6.0).view(2, 3)
    result = compute(x.npu().t())
    assert not compute(x.t()).is_contiguous()
    assert result.is_contiguous()
    assert torch.equal(result.cpu(), compute(x.t()))


def test_an_operator_in_place_keeps_its_strides():
    x = torch.ones(2, 3, device="npu").t()
    assert x.relu_().stride() == (1, 3)


def test_a_fused_optimizer_keeps_its_gradients_as_zeros_and_steps_once():
    import torch_npu

    weight, steps = torch.ones(1, device="npu", requires_grad=True), []
    torch.optim.SGD([weight], lr=1)  # which makes the base class's step call hooks too
    optimizer = torch_npu.optim.NpuFusedSGD([weight], lr=0.5)
    optimizer.register_step_post_hook(lambda *_: steps.append(weight.item()))
    weight.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    assert steps == [0.5]
    assert weight.grad.tolist() == [0]


def test_waiting_on_torchs_own_stream_and_event_is_a_sync():
    stream, event = torch.accelerator.current_stream(), torch.Event()
    event.record()
    with npu_notebook.profile() as result:
        stream.synchronize()
        event.synchronize()
    assert [(row.source, row.placement) for row in result.rows] == [
        ("stream.synchronize()", "sync"),
        ("event.synchronize()", "sync"),
    ]
