"""Inputs that the operators' own samples lack."""

import pytest
import torch

from npu_notebook.substitutes import torch_scatter

pytestmark = pytest.mark.transfer


@pytest.mark.parametrize(
    "rows",
    [
        [[10001.0, 10001, 1], [10002, 10001, 1], [10001, 10002, 1]],
        [[1900.3, 1000.7, 1], [1900.8, 1000.9, 1], [1900.4, 1001.0, 1]],
        [[0.0, 1, 2], [0, 3, 5], [0, 7, 1]],
        [[0.0, 1, 2], [1, 3, 5], [-4, 7, 1]],
    ],
)
def test_a_determinant_does_not_cancel(rows):
    exact, matrix = torch.tensor(rows).double().requires_grad_(), torch.tensor(rows).cuda().requires_grad_()
    (found := torch.det(matrix)).backward()
    cofactors = torch.linalg.cross(exact.roll(-1, 0), exact.roll(-2, 0))
    assert found.item() == pytest.approx(torch.det(exact).item(), rel=5e-3)
    torch.testing.assert_close(matrix.grad.cpu().double(), cofactors, rtol=1e-2, atol=1e-2)


def test_a_polynomials_degree_may_be_a_number():
    x, polynomial = torch.rand(4), torch.special.chebyshev_polynomial_t
    torch.testing.assert_close(polynomial(x.cuda(), 3).cpu(), polynomial(x, 3))


def test_shapes_that_torch_rejects_stay_rejected():
    with pytest.raises(RuntimeError):
        torch.sparse.mm(torch.ones(3, 4).to_sparse().cuda(), torch.ones(9, 2).cuda())
    square = torch.ones(2, 2, dtype=torch.long).cuda()
    with pytest.raises(RuntimeError):
        torch.addmm(square.expand(3, 2, 2), square, square)


def test_a_segments_largest_value_comes_with_its_place():
    values, places = torch_scatter.segment_max_csr(torch.tensor([1.0, 4, 2, 3]), torch.tensor([0, 2, 2, 4]))
    assert (values.tolist(), places.tolist()) == ([4, 0, 3], [1, 4, 3])
