import pytest

from tests.cases.cells import rows


@pytest.mark.both_backends
@pytest.mark.transfer
def test_quantised_loading_is_allowed_and_logged():
    from transformers.utils.quantization_config import BitsAndBytesConfig

    assert BitsAndBytesConfig(load_in_4bit=True).load_in_4bit
    assert [row[0] for row in rows("transformers.BitsAndBytesConfig")] == ["approximate"]
