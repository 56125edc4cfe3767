import sys
from pathlib import Path

import pytest

import npu_notebook
from tests.cases.cells import rows
from tests.support.distributions import install


@pytest.mark.transfer
def test_quantised_loading_needs_a_bitsandbytes_with_plain_torch_kernels():
    from transformers.utils.quantization_config import BitsAndBytesConfig

    with pytest.raises(npu_notebook.UnsupportedError):
        BitsAndBytesConfig(load_in_4bit=True)
    sys.path.append(str(Path.cwd()))
    install(Path(), "bitsandbytes", "0.48.0")
    assert BitsAndBytesConfig(load_in_4bit=True).load_in_4bit
    assert "approximate" in [row[0] for row in rows("transformers.BitsAndBytesConfig")]
