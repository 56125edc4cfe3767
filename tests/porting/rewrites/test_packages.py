import pytest


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(
            'torch.utils.cpp_extension.load("ops", ["ops.cpp"]); torch.distributed.ReduceOp.SUM; "__global__ is a word"',
            id="no-cuda-code",
        ),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)


@pytest.mark.parametrize(
    ("source", "rule", "status"),
    [
        pytest.param("import cupy", "import cupy", "unsupported", id="cuda-only-import"),
        pytest.param('source = """__global__ void add() { cuda }"""', "cuda-kernel", "unsupported", id="kernel-source"),
        pytest.param("f(load_in_4bit=True)", "transformers.BitsAndBytesConfig", "approximate", id="quantised-loading"),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(source, rule, status, assert_reviewed):
    assert_reviewed(source, rule, status)
