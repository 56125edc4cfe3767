"""Against loops in plain Python."""

import math
import statistics

import pytest
import torch

from npu_notebook.substitutes import torch_scatter

INDEX, POINTERS = [0, 0, 0, 2, 3, 3], [0, 3, 3, 4, 6]
OF_A_GROUP = {"sum": sum, "mean": statistics.mean, "min": min, "max": max, "mul": math.prod}


def groups(values):
    return [[value for value, at in zip(values, INDEX, strict=True) if at == group] for group in range(4)]


@pytest.mark.transfer
@pytest.mark.parametrize("reduce", OF_A_GROUP)
def test_each_reduction_by_index_and_by_segment(reduce):
    src = torch.randn(6, 2)
    expected = [
        [OF_A_GROUP[reduce](each) if each else float(reduce == "mul") for each in groups(column)]
        for column in src.T.tolist()
    ]
    src, index = src.cuda(), torch.tensor(INDEX).cuda()
    for found in (
        torch_scatter.scatter(src, index, 0, reduce=reduce),
        torch_scatter.segment_coo(src, index, reduce=reduce),
        torch_scatter.segment_csr(src, torch.tensor(POINTERS).cuda(), reduce=reduce),
    ):
        torch.testing.assert_close(found.cpu(), torch.tensor(expected).T)


def test_the_first_of_equal_values_is_the_largest_and_alone_gets_the_gradient():
    src = torch.tensor([1.0, 5, 5, -2, 3, 4], requires_grad=True)
    values, places = torch_scatter.scatter_max(src, torch.tensor(INDEX))
    values.sum().backward()
    assert (values.tolist(), places.tolist(), src.grad.tolist()) == ([5, 0, -2, 4], [1, 6, 3, 5], [0, 1, 0, 1, 0, 1])


def test_the_composites():
    src, index = torch.randn(6) * 50, torch.tensor(INDEX)
    parts = [torch.tensor(each) for each in groups(src.tolist())]
    close = torch.testing.assert_close
    close(torch_scatter.scatter_softmax(src, index), torch.cat([each.softmax(0) for each in parts]))
    close(torch_scatter.scatter_log_softmax(src, index), torch.cat([each.log_softmax(0) for each in parts]))
    close(
        torch_scatter.scatter_logsumexp(src, index)[[0, 2, 3]],
        torch.stack([each.logsumexp(0) for each in parts if len(each)]),
    )
    close(torch_scatter.scatter_std(src, index)[[0, 3]], torch.stack([parts[0].std(), parts[3].std()]))
    assert torch_scatter.gather_csr(torch.arange(4), torch.tensor(POINTERS)).tolist() == INDEX
