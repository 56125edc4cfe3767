import pytest

import npu_notebook
from tests.support.notebook import with_transfer

pytestmark = pytest.mark.isolated


def test_the_tensor_map_looks_inside_containers_and_shows_a_split_module():
    notebook = with_transfer()
    notebook.run("""
        model = torch.nn.Sequential(torch.nn.Linear(2, 2).cuda(), torch.nn.Linear(2, 2))
        optimizer, lazy = torch.optim.Adam(model[0].parameters()), torch.nn.LazyLinear(1)
        batch = {"<b>": [torch.ones(3, device="cuda:1").half()]}
        batch["self"] = batch
    """)
    view = notebook.run("%npu_tensors")
    rows = view.frame.set_index("name")
    assert list(rows.index) == ["model", "optimizer", "lazy", "batch['<b>'][0]"] and "['<b>']" not in view.html()
    assert rows.loc["model", "device"] == "cpu, npu:0" and "cpu: 1.weight, 1.bias" in rows.loc["model", "note"]
    assert rows.iloc[3].tolist()[:5] == ["Tensor", "npu:1", "float16", "(3,)", 6]
    assert npu_notebook.tensors({"x": 1}).empty


def test_after_a_device_error_the_failing_lines_variables_are_shown():
    notebook = with_transfer()
    notebook.run("""
        class Net(torch.nn.Module):
            def forward(self, x, unused):
                return (x["in"]
                        + self.shift)
        net = Net()
        net.shift = torch.ones(2)
    """)
    notebook.attempt("net({'in': torch.ones(2).cuda()}, torch.ones(1))")
    table = [line.split()[:3] for line in notebook.shown.partition("failing line's variables")[2].splitlines()[3:]]
    assert table == [["x['in']", "Tensor", "npu:0"], ["self.shift", "Tensor", "cpu"]]


def test_a_module_is_split_by_what_cuda_leaves_behind():
    notebook = with_transfer()
    notebook.run("""
        net = torch.nn.Sequential(torch.nn.LSTM(2, 2), torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2)))
        net.mask, net[0].layers = torch.ones(2), [torch.nn.Linear(2, 2, bias=False)]
        net.cuda()
    """)
    row = notebook.run("%npu_tensors net").frame.iloc[0]
    assert row["device"] == "cpu, npu:0"
    assert "cpu: mask, 0.layers[0].weight;" in row["note"]
    assert "register_buffer" in row["note"]


def test_plain_objects_and_dotted_names_are_read_without_running_code():
    notebook = with_transfer()
    notebook.run("""
        class Holder:
            __slots__ = ("slot", "unset", "__dict__")
            trap = property(lambda self: 1 / 0)
        holder = Holder()
        holder.slot, holder.batch = torch.ones(1), {"input ids": torch.ones(1).cuda()}
    """)
    assert set(notebook.run("%npu_tensors").frame["name"]) == {"holder.slot", "holder.batch['input ids']"}
    assert list(notebook.run("%npu_tensors holder.slot holder.batch['input ids']").frame["device"]) == ["cpu", "npu:0"]
    assert "A property or a call is not run" in str(notebook.attempt("%npu_tensors holder.trap").error_in_exec)


def test_a_long_container_is_folded_and_hides_nothing_after_it():
    notebook = with_transfer()
    notebook.run(
        "data = {'all': [torch.ones(1).cuda()] * 20_000, 'mask': torch.ones(1)}; data['all'][500] = torch.ones(1)"
    )
    assert notebook.run("%npu_tensors data").frame[["name", "device", "shape"]].to_numpy().tolist() == [
        ["data['all'][…]", "npu:0", "9,999 items"],
        ["data['all'][500]", "cpu", "(1,)"],
        ["data['all'][…]", "", ""],
        ["data['mask']", "cpu", "(1,)"],
    ]


@pytest.mark.parametrize(
    "cell",
    [
        pytest.param("torch.nn.LSTM(2, 2).cuda()(left[0])", id="rnn input"),
        pytest.param("torch.nn.GRU(2, 2).cuda()(moved[0, :, :1], left[0, :, :1])", id="rnn state"),
        pytest.param("torch.nn.functional.scaled_dot_product_attention(moved, left, left)", id="attention"),
        pytest.param("torch.nn.functional.scaled_dot_product_attention(moved, moved, moved, left)", id="mask"),
        pytest.param("%%time\n\ny = 1\nmoved + left", id="timed cell"),
        pytest.param("%%time\ndef add(left):\n    return moved + left\nadd(torch.ones(2))", id="timed function"),
        pytest.param("%time moved + left", id="timed line"),
    ],
)
def test_a_device_error_gets_the_hint_and_the_table(cell):
    notebook = with_transfer()
    notebook.run("left = torch.ones(1, 1, 2, 2); moved = left.cuda()")
    notebook.attempt(cell)
    assert "Hint [emulated]" in notebook.shown
    assert "\nleft " in notebook.shown.partition("failing line's variables")[2]


def test_an_error_that_run_only_prints_gets_the_hint_once(tmp_path):
    (tmp_path / "train.py").write_text("import torch\ntorch.ones(2).cuda() + torch.ones(2)\n")
    notebook = with_transfer()
    notebook.attempt(f"%run {tmp_path / 'train.py'}")
    assert notebook.shown.count("Hint [emulated]") == 1
    notebook.run("pass")
    assert "Hint" not in notebook.shown
