import pytest
import torch

import npu_notebook
from npu_notebook.errors import UnsupportedError

SOURCE = "template <typename T> T same(T x) { return x; }"
MAKERS = {"_create_jit_fn": (SOURCE,), "_create_multi_output_jit_fn": (SOURCE, 2)}


@pytest.mark.transfer
@pytest.mark.parametrize("name", MAKERS)
def test_making_a_cuda_function_works_as_without_a_gpu_and_calling_it_is_refused(name):
    function = getattr(torch.cuda.jiterator, name)(*MAKERS[name])
    with pytest.raises(UnsupportedError, match="CUDA source"):
        function(torch.ones(2).cuda())


@pytest.mark.parametrize("name", MAKERS)
def test_a_scan_reports_where_it_is_made(name, tmp_path):
    (tmp_path / "kernel.py").write_text(f"import torch\nf = torch.cuda.jiterator.{name}(source)\n")
    assert npu_notebook.scan(tmp_path)[["status", "action"]].to_numpy().tolist() == [["unsupported", "review"]]
