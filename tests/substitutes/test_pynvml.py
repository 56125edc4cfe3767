import pytest

pytestmark = pytest.mark.transfer


def test_an_error_has_nvmls_code():
    import pynvml

    with pytest.raises(pynvml.NVMLError) as caught:
        pynvml.nvmlSystemGetDriverVersion()
    assert caught.value.value == 3


def test_an_error_can_be_made_from_its_code():
    import pynvml

    assert pynvml.NVMLError(pynvml.NVML_ERROR_UNINITIALIZED).value == 1


def test_the_second_version_of_the_memory_record_adds_up():
    import pynvml

    pynvml.nvmlInitWithFlags(0)
    info = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0), version=pynvml.nvmlMemory_v2)
    pynvml.nvmlShutdown()
    assert info.total == info.used + info.free + info.reserved
