import pytest


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("torch.npu.get_device_properties(0).total_memory, version.major", id="other-fields"),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)


@pytest.mark.parametrize(
    ("source", "rule", "status"),
    [
        pytest.param(
            "found = torch.npu.get_device_properties(0)\nfound.major > 7", "cuda-property", "unsupported", id="major"
        ),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(source, rule, status, assert_reviewed):
    assert_reviewed(source, rule, status)
