import re

from npu_notebook.calllog.log import Call
from npu_notebook.ui.calls.widget import CallsWithExplorer


def view_of(rows):
    change = ("torch.ones", "device", "cuda", "npu", "exact")
    return CallsWithExplorer(
        [Call(n, "", 1, f"x{n} = torch.ones(1, device='cuda')", *change, count=1) for n in range(rows)]
    )


def test_the_static_table_keeps_hundreds_of_rows_and_counts_the_rest():
    html = view_of(2_000).html()
    kept = len(set(re.findall(r"x[0-9]+ =", html)))
    assert kept > 400
    assert f"leaves out {2_000 - kept:,} more rows" in html
    assert len(html.encode()) < 80_000


def test_a_static_table_that_holds_every_row_reports_none_missing():
    assert "leaves out" not in view_of(200).html()


def test_a_filter_set_back_to_all_shows_its_label_and_every_row():
    explorer = view_of(3).widget()
    explorer.cell.index = 1
    assert len(explorer.matching) == 1
    explorer.cell.index = 0
    assert explorer.cell.label == "All cells"
    assert len(explorer.matching) == 3
