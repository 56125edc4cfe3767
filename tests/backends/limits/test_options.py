"""What becomes of a refusal on the emulator: by default, under strict, and under fallback."""

import subprocess
import sys
import threading
import warnings

import pytest
import torch

import npu_notebook
from npu_notebook.calllog.findings import ChipLimitWarning
from npu_notebook.calllog.log import call_log
from tests.support.notebook import Notebook

pytestmark = pytest.mark.filterwarnings("ignore::npu_notebook.calllog.findings.ChipLimitWarning")


def double(*shape, **options):
    return torch.ones(shape, dtype=torch.float64, device="npu", **options)


def logged(*columns):
    calls = npu_notebook.calls()
    return [tuple(row) for row in calls[calls["api"].str.contains("::")][list(columns)].to_numpy()]


@pytest.mark.emulate
def test_a_refusal_runs_warns_once_and_is_counted_at_the_users_line():
    x = double(2, 2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            product = x.mm(x)
    assert product.tolist() == [[2, 2], [2, 2]]
    assert [(each.category, each.filename) for each in caught] == [(ChipLimitWarning, __file__)]
    assert logged("api", "before", "after", "status", "source", "count") == [
        ("aten::mm", "float64", "refused", "unsupported", "product = x.mm(x)", 3)
    ]


@pytest.mark.emulate
def test_a_refusal_says_what_to_write_and_what_it_rests_on():
    double(2, 2).mm(double(2, 2))
    [(note,)] = logged("note")
    assert "Use float32" in note
    assert "This is based on" in note


@pytest.mark.emulate
def test_a_refusal_in_backward_is_logged_where_backward_was_called():
    x = double(2, 2, requires_grad=True)
    loss = x.mm(x).sum()
    call_log().clear()
    loss.backward()
    assert ("aten::mm", "loss.backward()") in logged("api", "source")
    assert logged("note")[0][0].startswith("In backward (")


@pytest.mark.emulate
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_an_operator_that_torch_npu_runs_whole_is_reported_without_its_parts(mode):
    x = double(2, 2, 2)
    with mode():
        x @ x
    assert logged("api") == [("aten::matmul",)]


@pytest.mark.emulate
def test_another_thread_is_checked_too():
    thread = threading.Thread(target=lambda: double(2, 2).mm(double(2, 2)))
    thread.start()
    thread.join()
    assert logged("api") == [("aten::mm",)]


@pytest.mark.emulate
def test_a_call_that_was_clean_does_not_hide_one_that_differs_only_in_an_argument():
    x, index = torch.ones(2, device="npu"), torch.zeros(2, dtype=torch.long, device="npu")
    x.scatter_reduce(0, index, x, "amax")
    with npu_notebook.profile() as result:
        for reduce in ("sum", "amax", "sum", "amax"):
            x.scatter_reduce(0, index, x, reduce)
    assert [(row.placement, row.count) for row in result.rows] == [("cpu_fallback", 2), ("npu", 2)]


@pytest.mark.emulate(strict=True)
def test_strict_raises_with_canns_code_and_the_allowed_list():
    with pytest.raises(RuntimeError, match=r"161002\nEZ1001: .* DT_DOUBLE, .* list \[.*DT_FLOAT16.*\]\. \(emulated\)"):
        double(2, 2).mm(double(2, 2))


@pytest.mark.emulate(strict=True)
def test_a_second_call_can_switch_strict_off():
    assert npu_notebook.emulate(chip="Ascend910B3").strict
    assert not npu_notebook.emulate(strict=False).strict
    assert double(2, 2).mm(double(2, 2)).is_npu


@pytest.mark.emulate(strict=True, fallback=True)
def test_fallback_wins_over_strict_and_over_what_always_raises():
    double(2, 2).mm(double(2, 2))
    torch.ones(2, dtype=torch.complex64).npu()[torch.tensor([0])]
    assert logged("api", "after", "status") == [
        ("aten::mm", "host", "approximate"),
        ("aten::index.Tensor", "host", "approximate"),
    ]


@pytest.mark.emulate(strict=True, fallback=True)
def test_fallback_does_not_excuse_what_the_host_cannot_do():
    with pytest.raises(RuntimeError, match="Only c10::MemoryFormat::Contiguous"):
        torch.empty(1, 2, 2, 2, device="npu", memory_format=torch.channels_last)


@pytest.mark.emulate(strict=True, chip="Ascend310P3")
def test_the_lists_of_a_chip_that_compiles_its_operators_only_warn():
    with pytest.warns(ChipLimitWarning, match="unverified"):
        double(2, 2).mm(double(2, 2))
    assert ("aten::mm", "unverified", "approximate") in logged("api", "after", "status")


@pytest.mark.emulate(strict=True)
def test_a_compiled_function_is_checked_and_keeps_one_graph():
    multiply = torch.compile(lambda x: x @ x, backend="aot_eager", fullgraph=True)
    assert multiply(torch.ones(2, 2, device="npu")).is_npu
    with pytest.raises(RuntimeError, match="DT_DOUBLE"):
        multiply(double(2, 2))


@pytest.mark.isolated
def test_the_banner_shows_the_options_until_they_are_switched_off():
    notebook = Notebook("%load_ext npu_notebook")
    assert ", strict, fallback" in notebook.run("%npu_transfer on --backend emulator --strict --fallback").text()
    assert "Ascend910B4, no fallback" in notebook.run("%npu_transfer on --no-strict --no-fallback").text()


def test_an_option_that_is_not_a_bool_is_refused():
    with pytest.raises(ValueError, match="True or False"):
        npu_notebook.enable(strict="no")


def test_a_child_inherits_strict_and_the_summary_names_its_refusal(tmp_path):
    script = tmp_path / "ported.py"
    script.write_text("import torch\nx = torch.ones(2, 2, dtype=torch.float64, device='npu')\nx.mm(x)\n")
    command = [
        sys.executable,
        "-m",
        "npu_notebook",
        "run",
        "--backend",
        "emulator",
        "--no-transfer",
        "--strict",
        script,
    ]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "unsupported: aten::mm at " in ended.stderr
    assert "ported.py:3: The chip refuses mm with float64." in ended.stderr
