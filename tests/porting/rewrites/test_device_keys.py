import pytest

from tests.porting.helpers import HEAD


@pytest.mark.parametrize(
    "source",
    [
        pytest.param('times = {"cuda": 1}; times["cuda"] += 1; name = "cuda"', id="plain-keys"),
        pytest.param(
            '{"cuda": 1, "npu": 2}[device]; {"cuda": 1}[word]; getattr(x, "npu"); run("echo nvidia-smi")',
            id="no-device-lookup",
        ),
    ],
)
def test_other_code_is_left_alone(source, assert_left_alone):
    assert_left_alone(source)


@pytest.mark.parametrize(
    ("source", "rule", "status"),
    [
        pytest.param('DTYPES = {"cuda": 1, "cpu": 2}', "device-key", "approximate", id="used-elsewhere"),
        pytest.param(
            'torch.load(path, map_location={"cuda:%d" % 0: "cpu"})', "device-key", "approximate", id="map-location"
        ),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(source, rule, status, assert_reviewed):
    assert_reviewed(source, rule, status)


@pytest.mark.parametrize(
    "source",
    ['dtypes = {"cuda": 1, "cpu": 2}\ndtypes[x.device.type]', 'times[device] = 1\ntimes["cuda"]'],
    ids=["dict-literal", "subscript"],
)
def test_a_key_changes_with_the_device_that_is_looked_up(source, ported):
    assert ported(HEAD + source).text == HEAD + source.replace("cuda", "npu")
