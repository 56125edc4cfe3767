import sys
from pathlib import Path

import pytest

import npu_notebook
from tests.cases.cells import rows
from tests.support.distributions import install


@pytest.mark.both_backends
@pytest.mark.transfer
def test_bitsandbytes_is_allowed_only_on_a_chip_and_with_its_npu_library(backend):
    from transformers.utils.quantization_config import BitsAndBytesConfig

    def allowed():
        try:
            return BitsAndBytesConfig(load_in_4bit=True).load_in_4bit
        except npu_notebook.UnsupportedError:
            return False

    sys.path.append(str(Path.cwd()))
    install(Path(), "bitsandbytes", "0.48.0")
    assert not allowed()
    install(Path(), "bitsandbytes", "0.48.0", {"bitsandbytes/libbitsandbytes_npu.so": ""})
    assert allowed() == (backend == "ascend")
    assert ("approximate" in [row[0] for row in rows("transformers.BitsAndBytesConfig")]) == (backend == "ascend")
