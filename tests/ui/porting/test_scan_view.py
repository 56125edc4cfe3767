from pathlib import Path

import pytest

from npu_notebook.porting.scanning import findings_in
from npu_notebook.ui.porting.scan_view import ScanView
from tests.porting.helpers import write_files


@pytest.fixture
def view(tmp_path, monkeypatch):
    files = {
        "a.py": "x.cuda()\n",
        "b.py": "from torch.distributed import rpc\n" + "rpc.remote('<b>')\n" * 58,
        "c.md": "",
    }
    monkeypatch.chdir(write_files(tmp_path, files))
    return ScanView(*findings_in([Path()], None, None, None))


def test_one_cause_is_one_entry_with_its_places(view):
    assert [(cause.rule, len(cause.places)) for cause in view.causes] == [
        ("torch.distributed.rpc.*", 58),
        ("torch.Tensor.cuda", 1),
    ]
    assert view.body_text().count("RPC's device maps") == 1


def test_files_are_summed_up_with_the_hardest_first(view):
    assert [(row["file"], row["by hand"], row["automatic"]) for row in view.files] == [
        ("b.py", 58, None),
        ("a.py", None, 1),
    ]


def test_the_view_lists_what_was_not_read(view):
    assert view.body_text().endswith("Not read: .md (1).")


def test_source_stays_text(view):
    assert "<b>" not in view.body()
