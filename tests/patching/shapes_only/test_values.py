import pickle
import threading
import warnings

import pytest
import torch

import npu_notebook
from npu_notebook.backends.emulator.shapes import is_unknown
from tests.support.notebook import with_transfer

shapes_only = pytest.mark.transfer(shapes_only=True)


def large(device="cuda"):
    return torch.randn(1024, 1024, device=device)


def logged(what):
    calls = npu_notebook.calls()
    return calls[calls["argument"] == what]["source"].tolist()


READS = {
    "item": lambda x: x.sum().item(),
    "format": lambda x: f"{x.mean():.2f}",
    "bool": lambda x: bool(x[0, 0] > 0),
    "tolist": lambda x: x[0].tolist(),
    "numpy": lambda x: x.cpu().numpy(),
    "print": lambda x: repr(x.sum() * 2),
    "equal": lambda x: torch.equal(x, x + 1),
    "on-the-host": lambda x: large("cpu").sum().item(),
    "pickled": lambda x: pickle.loads(pickle.dumps(x.sum())).item(),
    "written-into-a-known-tensor": lambda x: torch.zeros(4, device="cuda").add_(x.sum()).tolist(),
}


@shapes_only
def test_each_way_to_read_a_value_that_was_never_computed_is_logged_with_its_line():
    for read in READS.values():
        read(large())
    assert [name for name in READS if not any(line.startswith(f'"{name}"') for line in logged("made-up value"))] == []


@shapes_only
def test_small_tensors_and_large_integers_keep_their_values_and_log_nothing():
    total = large().sum()
    assert total.zero_().add_(2).item() == 2
    assert torch.ones(2048, 2048, dtype=torch.bool, device="cuda").tril()[5].sum().item() == 6
    assert logged("made-up value") == []


@shapes_only
def test_a_printed_tensor_shows_no_placeholder():
    assert repr(large().sum()) == "tensor(<shapes only>, device='npu:0', size=(), dtype=torch.float32)"


@shapes_only
def test_a_size_that_depends_on_unknown_values_is_the_largest_possible_and_is_logged():
    x = large()
    assert x[x > 0].shape == (1024 * 1024,)
    assert logged("made-up size") == ["assert x[x > 0].shape == (1024 * 1024,)"]


@shapes_only
def test_a_known_mask_gives_the_true_size():
    assert large()[torch.arange(1024, device="cuda") < 100].shape == (100, 1024)
    assert logged("made-up size") == []


@shapes_only
def test_a_large_result_of_small_tensors_is_not_computed():
    column = torch.ones(16384, 1, device="cuda")
    assert is_unknown(column + column.T)


@shapes_only
@pytest.mark.parametrize("wrong", [lambda x: x @ x[:9], lambda x: x.copy_(x[:9]), lambda x: x.add_(x[:9])])
def test_wrong_shapes_still_raise(wrong):
    with pytest.raises(RuntimeError):
        wrong(torch.randn(1 << 15, 1 << 14, device="cuda"))


@shapes_only
def test_other_threads_have_shapes_only_too():
    made = []
    thread = threading.Thread(target=lambda: made.append(large("cpu")))
    thread.start()
    thread.join()
    assert is_unknown(made[0])


@shapes_only
def test_a_batch_from_a_worker_stays_unknown_and_its_labels_stay_known():
    data = torch.utils.data.TensorDataset(torch.randn(8, 3, 128, 128), torch.arange(8))
    images, labels = next(iter(torch.utils.data.DataLoader(data, batch_size=4, num_workers=1, pin_memory=True)))
    assert is_unknown(images)
    assert labels.tolist() == [0, 1, 2, 3]


@shapes_only
def test_the_optimizer_steps_under_loss_scaling():
    model = torch.nn.Linear(1024, 1024).cuda()
    optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler("cuda")
    with torch.autocast("cuda", torch.float16):
        loss = model(large()).sum()
    assert loss.isfinite()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    assert optimizer.state[model.weight]["step"] == 1


@shapes_only
def test_refusals_and_fallbacks_are_found_at_the_true_size():
    x = torch.randn(1 << 14, 1 << 14, dtype=torch.float64, device="cuda")
    with npu_notebook.profile() as profile, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        x.mm(x).logcumsumexp(0)
    rows = profile.frame.set_index("op")
    assert rows.loc["aten::mm", "placement"] == "cpu_fallback"
    assert rows.loc["aten::_logcumsumexp", "bytes"] >= 2 * x.nbytes


@shapes_only
def test_compare_refuses():
    with pytest.raises(npu_notebook.InputError, match="no values to compare"), npu_notebook.compare():
        pass


@pytest.mark.isolated
def test_another_backend_is_refused():
    with pytest.raises(npu_notebook.InputError, match="needs the emulator"):
        npu_notebook.enable(backend="cpu", shapes_only=True)


@pytest.mark.isolated
def test_off_restores_torch_once_no_such_tensor_is_left():
    before = torch.save, torch.Tensor.numpy, open
    with npu_notebook.transfer(shapes_only=True):
        large()
    assert (torch.save, torch.Tensor.numpy, open) == before
    assert torch.ones(1024, 1024).sum() == 1 << 20


@pytest.mark.isolated
def test_a_value_that_one_rank_never_computed_is_unknown_on_all():
    cell = """%%npu_distributed
import torch.distributed as dist
from npu_notebook.backends.emulator.shapes import is_unknown
dist.init_process_group("nccl")
count = torch.ones((), device="cuda")
loss = torch.ones(1 << 20, device="cuda").sum() if dist.get_rank() else count.clone()
dist.all_reduce(loss), dist.all_reduce(count)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1 << 15, 1 << 15).cuda())
for _ in range(2):
    model(torch.ones(1, 1 << 15, device="cuda")).sum().backward()
is_unknown(loss), is_unknown(count), count.item(), torch.cuda.memory_allocated() >> 30
"""
    assert with_transfer("--shapes-only").run(cell).values == [(True, False, 2, 12)] * 2


@shapes_only
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_small_made_up_mask_selects_everything(device):
    x = large(device).requires_grad_()
    keep = (x > 0)[:, :8].contiguous().sum(1) > 0
    x[keep].sum().backward()
    with torch.inference_mode():
        selected = x[keep], x[:, 0][keep], x[:, 0].masked_select(keep), keep.nonzero(), torch.where(keep)[0]
    assert [len(each) for each in selected] == [1024] * 5
    assert all(map(is_unknown, selected))


@shapes_only
def test_values_that_were_never_computed_are_not_called_close():
    x = large()
    assert not torch.allclose(x, x + 5)
    assert torch.allclose(torch.ones(2, device="cuda"), torch.ones(2, device="cuda"))
    with pytest.raises(AssertionError, match="Shapes only"):
        torch.testing.assert_close(x, x + 5)


@shapes_only
def test_distributions_check_only_real_values():
    kinds, x = torch.distributions, large()
    for each in (kinds.Categorical(logits=x), kinds.Categorical(probs=x[:4, :5]), kinds.Normal(x, 1.0, True)):
        assert is_unknown(each.log_prob(each.sample()))
    with pytest.raises(ValueError, match="scale"):
        kinds.Normal(0.0, -1.0)


@shapes_only
def test_a_sparse_gradient_stays_sparse():
    table = torch.nn.Embedding(1000, 128, sparse=True).cuda()
    table(torch.arange(256, device="cuda")).sum().backward()
    torch.optim.SparseAdam(table.parameters()).step()
    assert table.weight.grad.is_sparse
