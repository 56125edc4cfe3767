import io
import sys

import pytest

from tests.support.notebook import Notebook, with_transfer

pytestmark = pytest.mark.isolated


@pytest.mark.parametrize("flags", ["torch.zeros", "--device cuda:1", "--status exact --api zeros"])
def test_a_breakpoint_stops_in_the_users_frame_before_the_call(flags):
    notebook = with_transfer()
    notebook.run(f"%npu_break {flags}")
    sys.stdin = io.StringIO("p ('seen', mine, 'made' in locals())\nn\np ('stepped', made.device)\nc\n")
    notebook.run(
        "def f():\n    mine = torch.ones(1).cuda().item()\n    made = torch.zeros(1, device='cuda:1')\n    return made\nf();"
    )
    assert "('seen', 1.0, False)" in notebook.shown and "('stepped', device(type='npu', index=1))" in notebook.shown
    notebook.run("%npu_break off\nf();")
    assert "Stopped" not in notebook.shown


def test_a_breakpoint_set_with_once_stops_only_the_first_call():
    notebook = with_transfer()
    notebook.run("%npu_break torch.zeros --once")
    sys.stdin = io.StringIO("p ('turn', turn)\nc\n" * 3)
    notebook.run("for turn in range(3):\n    torch.zeros(1, device='cuda')")
    assert "('turn', 0)" in notebook.shown
    assert "('turn', 1)" not in notebook.shown


@pytest.mark.parametrize(("device", "stops"), [("cuda:0", 2), ("cuda:1", 0)])
def test_a_device_without_an_index_is_the_current_one(device, stops):
    notebook = with_transfer()
    notebook.run(f"%npu_break --device {device}")
    sys.stdin = io.StringIO("c\n" * 9)
    notebook.run("torch.cuda.is_available(), torch.ones(1).cuda().is_cuda, torch.nn.ReLU().cuda();")
    assert notebook.shown.count("Stopped before") == stops


def test_a_stop_says_how_to_remove_the_breakpoint_and_that_works_at_the_prompt():
    notebook = with_transfer()
    notebook.run("%npu_break to")
    sys.stdin = io.StringIO("%npu_break off\nc\n" + "c\n" * 9)
    notebook.run("for turn in range(3):\n    torch.ones(1, device='cuda').to('cuda')")
    assert "type %npu_break off" in notebook.shown
    assert notebook.shown.count("Stopped before") == 1
    assert "Stopped before torch.Tensor.to" in notebook.shown


def test_a_breakpoint_warns_while_the_transfer_is_off():
    assert "The transfer is off" in Notebook("%load_ext npu_notebook", "%npu_break to").shown


@pytest.mark.parametrize("device", ["cuda:1", "npu:1"])
def test_a_device_that_the_call_gives_as_a_number_stops_under_both_names(device):
    notebook = with_transfer()
    notebook.run(f"%npu_break --device {device} --once")
    sys.stdin = io.StringIO("c\n")
    notebook.run("torch.ones(1).to(1);")
    assert "Stopped before torch.Tensor.to" in notebook.shown
    assert "Type c to continue" in notebook.shown


@pytest.mark.parametrize(("flags", "advice"), [("--device cpu", "not intercepted"), ("cuda:1", "--device cuda:1")])
def test_a_breakpoint_that_may_never_stop_says_so(flags, advice):
    notebook = with_transfer()
    notebook.run(f"%npu_break {flags}")
    assert advice in notebook.shown
