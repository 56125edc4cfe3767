import traceback

import pytest

from tests.support.notebook import with_transfer

pytestmark = pytest.mark.isolated


def test_a_traced_cell_keeps_its_value_its_error_and_its_lines():
    notebook = with_transfer()
    assert notebook.run("%%npu_trace\nx = torch.ones(2).cuda()\nx.sum().item()") == 2
    assert "2 │ x = torch.ones(2).cuda()\n     │   ↳ exact  torch.Tensor.cuda  cuda → npu" in notebook.shown
    error = notebook.attempt("%%npu_trace\nx.cuda()\n1 / 0").error_in_exec
    assert isinstance(error, ZeroDivisionError) and "torch.Tensor.cuda" in notebook.shown
    assert traceback.extract_tb(error.__traceback__)[-1].lineno == 3
    assert isinstance(notebook.attempt("%%npu_trace\nraise KeyboardInterrupt").error_in_exec, KeyboardInterrupt)
    assert notebook.run("x.cuda().is_npu")


def test_a_new_approximate_call_gets_one_quiet_line_and_show_gets_the_trace():
    notebook = with_transfer()
    notebook.run("torch.cuda.get_device_capability();")
    assert notebook.shown.strip().startswith("npu_notebook: torch.cuda.get_device_capability is approximate")
    notebook.run("torch.cuda.get_device_capability();")
    assert notebook.shown.strip() == ""
    notebook.run("%npu_transfer on --show")
    notebook.run("x = torch.ones(1).cuda()")
    assert "Calls of this cell" in notebook.shown


def test_a_traced_cell_without_calls_says_so():
    notebook = with_transfer()
    notebook.run("%%npu_trace\nx = 1")
    assert "This cell made no CUDA call" in notebook.shown
