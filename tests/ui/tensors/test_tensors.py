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
        pytest.param("(moved.requires_grad_() * 2).backward(left)", id="gradient"),
        pytest.param("moved.grad = left", id="assigned gradient"),
        pytest.param("try: moved + left\nexcept Exception as error: raise ValueError from error", id="wrapped"),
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


HOLDERS = """
    import functools, types
    class Plain:
        shared = None
    class Table(dict):
        pass
    def holding(kind, tensor):
        holder = kind()
        holder.held = tensor
        return holder
    net, left = torch.nn.Linear(2, 2).cuda(), torch.ones(2)
"""


@pytest.mark.parametrize(
    ("statement", "culprit"),
    [
        ("net.cache = types.SimpleNamespace(k=left)", "cache.k"),
        ("net.cache = holding(Plain, left)", "cache.held"),
        ("net.cache = holding(Table, left); net.cache['moved'] = left.cuda()", "cache.held"),
        ("net.cache = Plain(); Plain.shared = left", "cache.shared"),
        ("net.__class__ = type('Net', (torch.nn.Linear,), {'mask': left})", "mask"),
        ("net.scale = functools.partial(torch.mul, left)", "scale.args[0]"),
        ("net.prior = torch.distributions.Normal(left, left)", "prior.loc"),
    ],
)
def test_a_module_is_split_by_a_tensor_in_an_object_that_it_holds(statement, culprit):
    notebook = with_transfer()
    notebook.run(HOLDERS)
    notebook.run(statement)
    assert f"cpu: {culprit}" in notebook.run("%npu_tensors net").frame.iloc[0]["note"]


def test_a_module_is_not_split_by_the_step_count_of_its_optimizer():
    notebook = with_transfer()
    notebook.run("""
        net = torch.nn.Linear(2, 2).cuda()
        net.schedule = torch.optim.lr_scheduler.StepLR(torch.optim.Adam(net.parameters()), 1)
        net.weight.sum().backward()
        net.schedule.optimizer.step()
    """)
    assert list(notebook.run("%npu_tensors net").frame["device"]) == ["npu:0"]


def test_objects_of_libraries_that_use_torch_are_read_and_each_tensor_is_listed_once():
    notebook = with_transfer()
    notebook.run("""
        import logging, transformers
        past, left = transformers.DynamicCache(), torch.ones(1, 1, 1, 1)
        past.update(left, left, 0)
        batch = transformers.BatchEncoding({"labels": left})
        output = transformers.modeling_outputs.BaseModelOutput(left)
        logger = logging.getLogger()
        logger.held = left
    """)
    assert list(notebook.run("%npu_tensors past batch output logger").frame["name"]) == [
        "past.layers[0].keys",
        "past.layers[0].values",
        "batch['labels']",
        "output['last_hidden_state']",
    ]


@pytest.mark.parametrize("name", ['batch["labels"]', "net.0.bias", "net[0].bias,", "queue[0]"])
def test_a_name_is_taken_as_the_table_or_a_user_writes_it(name):
    notebook = with_transfer()
    notebook.run("""
        from collections import UserDict, deque
        net = torch.nn.Sequential(torch.nn.Linear(2, 3))
        batch, queue = UserDict(labels=net[0].bias), deque([net[0].bias])
    """)
    assert list(notebook.run(f"%npu_tensors {name}").frame["shape"]) == ["(3,)"]


@pytest.mark.parametrize(("cell", "says_so"), [("moved + torch.ones(2)", True), ("moved + left", False)])
def test_the_table_says_when_the_culprit_is_not_in_it(cell, says_so):
    notebook = with_transfer()
    notebook.run("left = torch.ones(2); moved = left.cuda()")
    notebook.attempt(cell)
    assert ("All of these are on npu:0" in notebook.shown) == says_so


def test_in_a_comprehension_a_parameter_is_not_taken_for_a_global_of_its_name():
    notebook = with_transfer()
    notebook.run("a = b = torch.ones(9)\ndef step(a, b):\n    return [u + w for u, w in zip(a, b)]")
    notebook.attempt("step([torch.ones(2).cuda()], [torch.ones(2)])")
    table = notebook.shown.partition("failing line's variables")[2]
    assert {line.split()[0] for line in table.splitlines()[3:]} == {"u", "w", "a[0]", "b[0]"}


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("torch.randn(2, device='cuda', generator=torch.Generator())", "torch.Generator(device)"),
        ("torch.randn(2, generator=torch.Generator('cuda'))", "torch.Generator(device)"),
        ("torch.nn.utils.rnn.pack_padded_sequence(moved[0], torch.tensor([1, 1]).cuda())", ".cpu()"),
        ("torch.tensor_split(moved, torch.tensor([1]).cuda())", ".cpu()"),
        ("torch.set_rng_state(torch.get_rng_state().cuda())", ".cpu()"),
        ("moved.pin_memory()", "pin_memory=False"),
        ("torch.nn.DataParallel(torch.nn.Linear(2, 2))(moved)", "different devices"),
    ],
)
def test_other_mistakes_about_a_device_get_a_hint(cell, advice):
    notebook = with_transfer()
    notebook.run("moved = torch.ones(1, 1, 2, 2).cuda()")
    notebook.attempt(cell)
    assert advice in notebook.shown.partition("Hint [emulated]")[2]
