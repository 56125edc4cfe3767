import pytest

from tests.support.notebook import with_transfer

pytestmark = pytest.mark.isolated

NEXT_STEPS = {
    "%npu_calls": "Run a cell that uses CUDA",
    "%npu_tensors": "Run the cells that make them",
    "%npu_break": "--device",
    "%npu_explain an error that nobody knows": "%npu_doctor",
    "%npu_scan plain.py": "%npu_check",
    "%npu_port plain.py": "%npu_check",
    "%%npu_trace\npass": "%%npu_profile",
    "%%npu_profile\npass": "%npu_tensors",
    "%%npu_compare\npass": "%npu_tensors",
    "%%npu_memory\npass": "%npu_tensors",
}


def test_each_empty_result_says_what_to_try_next(tmp_path):
    (tmp_path / "plain.py").write_text("x = 1\n")
    notebook = with_transfer()
    notebook.run(f"%cd {tmp_path}")
    said = {cell: f"{notebook.run(cell)!r} {notebook.shown}" for cell in NEXT_STEPS}
    assert {cell: text for cell, text in said.items() if NEXT_STEPS[cell] not in text} == {}
