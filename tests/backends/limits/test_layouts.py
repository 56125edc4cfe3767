import json

import pytest
import torch

from npu_notebook.catalog.operators.layouts import FILE
from tools.layouts import derived


@pytest.mark.ascend
@pytest.mark.isolated
def test_the_table_is_the_wheels():
    found, stored = derived(), json.loads(FILE.read_text())
    assert found == stored or found["torch_npu"] != stored["torch_npu"]


@pytest.mark.emulate(strict=True)
def test_a_sparse_call_is_refused_unless_the_wheel_has_its_kernel():
    sparse = torch.eye(4).to_sparse().to("npu")
    assert (sparse * 2).sin().to_dense().shape == (4, 4)
    for call in (lambda: torch.sparse.softmax(sparse, 1), lambda: sparse.index_select(0, sparse._indices()[0])):
        with pytest.raises(RuntimeError, match="no kernel for sparse tensors"):
            call()


@pytest.mark.emulate(strict=True)
def test_some_operators_refuse_a_tensor_in_a_private_layout():
    import torch_npu

    plain = torch.ones(2, 2, device="npu")
    plain.nansum()
    private = torch_npu.npu_format_cast(plain, 29)
    assert (torch_npu.get_npu_format(private), torch_npu.get_npu_format(plain), private.sum().item()) == (29, 2, 4)
    with pytest.raises(RuntimeError, match="do not support internal format"):
        private.nansum()
    assert torch_npu.npu_format_cast(private, 2).nansum().item() == plain.nansum().item()
