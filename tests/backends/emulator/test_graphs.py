import pytest
import torch

pytestmark = pytest.mark.transfer(memory="64MiB")


def test_a_capture_changes_no_tensor_and_keeps_no_copy_of_it_or_of_the_values_between():
    cache, x, graph = torch.zeros(10 << 20, device="cuda"), torch.ones(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x
        for _ in range(20):
            y = y + 1
        cache.index_add_(0, torch.zeros(1, dtype=torch.long, device="cuda"), y[:1])
    assert cache[0].item() == 0
    x.fill_(2)
    graph.replay()
    graph.replay()
    assert (cache[0].item(), y[-1].item()) == (44, 22)


@pytest.mark.parametrize(
    "read", ["x.item()", "x.tolist()", "x.cpu()", "x.nonzero()", "x[x > 0]", "x.equal(x)", "torch.cuda.synchronize()"]
)
def test_the_host_cannot_wait_during_a_capture(read):
    x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="during NPU graph capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        eval(read, {"x": x, "torch": torch})


def test_in_inference_mode_a_cast_is_replayed_and_a_read_is_refused():
    x, graph = torch.ones(2, 2, device="cuda", dtype=torch.bfloat16), torch.cuda.CUDAGraph()
    with torch.inference_mode(), torch.cuda.graph(graph):
        y = x.float().t().contiguous().t().reshape(-1) * 2
        for read in (
            x.cpu,
            lambda: bool(x[0, 0]),
            x[0, 0].item,
            lambda: torch.where(x > 0),
            torch.cuda.Stream().synchronize,
        ):
            with pytest.raises(RuntimeError, match="during NPU graph capture"):
                read()
    x.fill_(3)
    graph.replay()
    assert y.tolist() == [6] * 4
