import pytest

from tests.porting.helpers import HEAD


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(
            'os.environ["CUDA_VISIBLE_DEVICES"] = "0, 1"',
            'os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "0,1"',
            id="visible-devices",
        ),
    ],
)
def test_cuda_is_rewritten(before, after, ported):
    assert ported(HEAD + before).text == HEAD + after


@pytest.mark.parametrize(
    "source",
    [
        pytest.param('label = "nccl"; print("CUDA_VISIBLE_DEVICES"); torch.amp.GradScaler("cpu")', id="only-mentioned"),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)
