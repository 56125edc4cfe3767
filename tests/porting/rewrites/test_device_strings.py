import pytest

from tests.porting.helpers import HEAD


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(
            'x.to("cuda:1"), torch.device(f"cuda:{cuda_id}")',
            'x.to("npu:1"), torch.device(f"npu:{cuda_id}")',
            id="literal-and-f-string",
        ),
        pytest.param(
            "x.to('cuda:%d' % n), x.to('cuda:{}'.format(n))",
            "x.to('npu:%d' % n), x.to('npu:{}'.format(n))",
            id="percent-and-format",
        ),
        pytest.param(
            "device = 'cuda'\nkind = 'cuda' if 'cuda' in device else 'cpu'\ntorch.autocast(kind)",
            "device = 'npu'\nkind = 'npu' if 'npu' in device else 'cpu'\ntorch.autocast(kind)",
            id="through-a-variable",
        ),
        pytest.param(
            'match x.device.type:\n    case "cuda": pass', 'match x.device.type:\n    case "npu": pass', id="match-case"
        ),
        pytest.param(
            'torch.distributed.init_process_group("nccl")', 'torch.distributed.init_process_group("hccl")', id="backend"
        ),
        pytest.param(
            'x.type("torch.cuda.HalfTensor"), torch.cuda.LongTensor',
            'x.type("torch.npu.HalfTensor"), torch.npu.LongTensor',
            id="tensor-type",
        ),
    ],
)
def test_cuda_is_rewritten(before, after, ported):
    assert ported(HEAD + before).text == HEAD + after


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(
            'torch.load("cuda_run/model.pt"); open("cuda"); print("cuda is slow", "cuda")', id="paths-and-prose"
        ),
        pytest.param('x.to("cuda")  # npu: ignore', id="ignore-mark"),
        pytest.param('x.device.type in ("cuda", "npu")', id="already-names-npu"),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)


@pytest.mark.parametrize(
    ("source", "rule", "status"),
    [
        pytest.param(
            'import xgboost\nxgboost.XGBClassifier(device="cuda")', "device-string", "unsupported", id="another-library"
        ),
        pytest.param('somewhere("cuda")', "device-string", "approximate", id="unknown-use"),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(source, rule, status, assert_reviewed):
    assert_reviewed(source, rule, status)
