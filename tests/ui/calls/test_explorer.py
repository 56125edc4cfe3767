import re

import pytest

from tests.support.notebook import with_transfer

pytestmark = pytest.mark.isolated


def test_the_explorer_names_the_flags_that_chose_its_rows():
    notebook = with_transfer()
    notebook.run("torch.ones(1, device='cuda').cuda();")
    filtered, whole = (notebook.run(f"%npu_calls {flags}").widget() for flags in ("--api ones --status exact", ""))
    assert "--status exact --api ones" in filtered.children[0].value
    assert "Only the rows" not in whole.children[0].value


@pytest.mark.parametrize("words", ["…/train.py:2", "cuda -> npu"])
def test_search_finds_a_shortened_path_and_a_typed_arrow(words, tmp_path):
    (tmp_path / "train.py").write_text("import torch\ntorch.ones(1).cuda()\n")
    notebook = with_transfer()
    notebook.run(f"%run {tmp_path}/train.py")
    assert len(notebook.run(f"%npu_calls --search '{words}'").frame) == 1


def test_a_long_value_is_shown_whole_before_and_after():
    notebook = with_transfer()
    options = "expandable_segments:True,max_split_size_mb:128,garbage_collection_threshold:0.8"
    notebook.run(f"import os; os.environ['PYTORCH_CUDA_ALLOC_CONF'] = {options!r}")
    shown = re.sub("<[^>]*>", "", notebook.run("%npu_calls").html())
    assert f"{options} → PYTORCH_NPU_ALLOC_CONF=expandable_segments:True" in shown
