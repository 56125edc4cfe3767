import itertools
import re

import nbformat
import pytest

from tools.run_notebook import execute, text_of
from tools.save_notebooks import TUTORIALS

MUST_SHOW = {
    "01": ("on npu:0", "cuda:0 → npu:0", "Ascend910B4", "Transfer off"),
    "02": ("Check: slow", "double precision", "Check: ready", "npu_substitutes", "Not checked"),
    "03": ("Where the failing line's variables are", "Split across devices", "NPU out of memory", "kernels-missing"),
    "04": ("aten::huber_loss", "Profile: 1 sync, 1 transfer", "_transformer_encoder_layer_fwd"),
    "05": ("would be hidden", "Against the reference"),
    "06": ("2 finished", "\nTrue", "npu:1 True", "train.py:3"),
    "07": ("Memory: does not fit", "What would help most", "Memory: fits", "Each device", "shapes only"),
    "08": ("5 automatic", "+import torch_npu", "cuda run finished on npu:0"),
}
MARKS = {"02": pytest.mark.slow, "07": pytest.mark.slow}


@pytest.mark.parametrize(
    "path", [pytest.param(path, id=path.stem, marks=MARKS.get(path.name[:2], ())) for path in TUTORIALS]
)
def test_a_tutorial_runs_and_is_saved_with_static_outputs(path, tmp_path):
    saved = nbformat.read(path, as_version=4)
    for notebook in (execute(path, tmp_path), saved):
        shown = "\n".join(map(text_of, notebook.cells))
        assert [text for text in MUST_SHOW[path.name[:2]] if text not in shown] == []
    assert "widgets" not in saved.metadata and not re.search(r"widget-view\+json|/home/|/root/|/tmp/", path.read_text())


@pytest.mark.parametrize(
    ("path", "following"), [pytest.param(*pair, id=pair[0].stem) for pair in itertools.pairwise(TUTORIALS)]
)
def test_a_tutorial_ends_with_a_link_to_the_next(path, following):
    assert f"]({following.name})" in nbformat.read(path, as_version=4).cells[-1].source
