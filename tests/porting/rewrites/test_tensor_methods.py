import pytest

from tests.porting.helpers import HEAD


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(
            "名字 = x.cuda(); y = (x\n  .cuda(0)); m.cuda(device)",
            "名字 = x.npu(); y = (x\n  .npu(0)); m.to(device)",
            id="cuda-calls",
        ),
        pytest.param(
            "cuda = torch.cuda.is_available() and x.is_cuda  # cuda",
            "cuda = torch.npu.is_available() and x.is_npu  # cuda",
            id="is-cuda",
        ),
    ],
)
def test_cuda_is_rewritten(before, after, ported):
    assert ported(HEAD + before).text == HEAD + after


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(
            "args.cuda = cuda = not args.no_cuda; self.is_cuda; x.to(0); x.to(rank)", id="options-and-indices"
        ),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)


@pytest.mark.parametrize(
    ("source", "rule", "status"),
    [
        pytest.param(
            "import fused_cuda\nif x.is_cuda:\n    fused_cuda.run(x)",
            "torch.Tensor.is_cuda",
            "approximate",
            id="guards-an-extension",
        ),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(source, rule, status, assert_reviewed):
    assert_reviewed(source, rule, status)
