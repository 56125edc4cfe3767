import pytest


@pytest.mark.parametrize(
    "source",
    [
        pytest.param('print("CUDA out of memory"); "out of memory" in str(error)', id="other-messages"),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)


@pytest.mark.parametrize(
    ("source", "rule", "status"),
    [
        pytest.param(
            '"CUDA out of memory" in str(error)', "out-of-memory-text", "approximate", id="out-of-memory-message"
        ),
        pytest.param('getattr(x, "cuda")()', "attribute-by-name", "approximate", id="getattr"),
        pytest.param('subprocess.run(["nvidia-smi", "-L"])', "nvidia-smi", "approximate", id="subprocess"),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(source, rule, status, assert_reviewed):
    assert_reviewed(source, rule, status)
