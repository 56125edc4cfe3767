import gc
import threading
import weakref

import pytest
import torch

import npu_notebook
from npu_notebook.calllog.log import COLUMNS, call_log
from tests.support.notebook import Notebook

pytestmark = [pytest.mark.transfer, pytest.mark.both_backends]


@pytest.mark.parametrize(("top", "line"), [("", 2), ("\n\n", 4), ("%%time\n", 3), ("%%npu_trace\n", 3)])
def test_a_row_names_the_cell_line_and_change(top, line):
    notebook = Notebook("%load_ext npu_notebook\nimport torch")
    notebook.run(f"{top}for _ in range(3):\n    model = torch.nn.Linear(1, 1).to('cuda:0')")
    frame = npu_notebook.calls()
    assert tuple(frame.columns) == COLUMNS
    source = "model = torch.nn.Linear(1, 1).to('cuda:0')"
    row = [2, "", line, source, "torch.nn.Module.to", "device", "cuda:0", "npu:0", "exact", "", 3]
    assert [list(each)[:-1] for each in frame.itertuples(index=False)] == [row]


def test_a_call_inside_a_library_is_the_users_line():
    torch.nn.Linear(1, 1, device="cuda")
    assert {(row.file, row.source) for row in call_log().rows()} == {(__file__, 'torch.nn.Linear(1, 1, device="cuda")')}


def test_counts_are_right_under_threads():
    def work():
        for _ in range(2000):
            x.to("cuda")

    x = torch.ones(1, device="npu")
    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert npu_notebook.calls()["count"].tolist() == [12_000]


def test_the_log_keeps_no_tensor_alive():
    def make():
        local = torch.ones(1)
        return weakref.ref(local), weakref.ref(local.cuda())

    references = make()
    gc.collect()
    assert [reference() for reference in references] == [None, None] and len(npu_notebook.calls()) == 1


def test_a_full_log_says_so_and_calls_are_still_translated():
    notebook = Notebook("%load_ext npu_notebook\nimport torch")
    call_log().max_rows = 1
    assert notebook.run("torch.ones(1).cuda()\ntorch.zeros(1).cuda().device.type") == "npu"
    assert "limit of 1 rows" in notebook.shown and len(npu_notebook.calls()) == 1
