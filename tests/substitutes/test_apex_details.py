"""Where apex differs from torch's own optimizers and norms."""

import numpy
import pytest
import torch

import npu_notebook
from tests.substitutes.reference import assert_close

pytestmark = [pytest.mark.transfer, pytest.mark.both_backends]


def weights(count, size=2):
    return [torch.ones(size).to("npu").requires_grad_() for _ in range(count)]


def step(optimizer, *trained):
    optimizer.zero_grad()
    sum(each.sum() for each in trained).backward()
    optimizer.step()


def test_momentum_does_not_move_a_parameter_that_got_no_gradient():
    from apex.optimizers import FusedSGD

    a, b = weights(2)
    optimizer = FusedSGD([a, b], 0.1, 0.9)
    step(optimizer, a, b)
    step(optimizer, a)
    assert_close([b], [torch.full((2,), 0.9)])


def test_sgd_starts_a_groups_momentum_again_when_its_last_parameter_is_new():
    from apex.optimizers import FusedSGD

    a, b = weights(2)
    optimizer = FusedSGD([a, b], 0.1, 0.9)
    step(optimizer, a)
    step(optimizer, a, b)
    assert_close([a], [torch.full((2,), 0.8)])


@pytest.mark.parametrize("name", ["FusedAdam", "FusedLAMB"])
def test_a_group_without_gradients_counts_the_step(name):
    from apex import optimizers

    a, b = weights(2)
    optimizer = getattr(optimizers, name)([{"params": [a]}, {"params": [b]}])
    step(optimizer, a)
    step(optimizer, a, b)
    assert [group["step"] for group in optimizer.param_groups] == [2, 2]


def test_sgd_takes_its_learning_rate_from_the_groups():
    from apex.optimizers import FusedSGD

    (a,) = weights(1)
    step(FusedSGD([{"params": [a], "lr": 0.5}]), a)
    assert_close([a], [torch.full((2,), 0.5)])


@pytest.mark.parametrize("options", [{}, {"lr": -1.0}], ids=["missing", "negative"])
def test_sgd_refuses_a_bad_learning_rate(options):
    from apex.optimizers import FusedSGD

    with pytest.raises(ValueError, match="lr"):
        FusedSGD(weights(1), **options)


def test_a_step_makes_no_copy_of_the_whole_model(monkeypatch):
    from apex.optimizers import FusedAdam

    monkeypatch.setattr("npu_notebook.substitutes.apex.optimizers._base.BATCH_ELEMENTS", 2048, raising=False)
    params = weights(32, 2048)
    optimizer = FusedAdam(params)
    step(optimizer, *params)
    held = torch.npu.memory_allocated()
    with npu_notebook.memory() as result:
        optimizer.step()
    assert result.peak - held < sum(each.nbytes for each in params) / 2


def test_a_norm_takes_a_numpy_integer_as_its_size():
    from apex.normalization import FusedLayerNorm

    assert FusedLayerNorm(numpy.int64(8)).normalized_shape == (8,)


def test_a_mixed_norm_ignores_options_that_it_does_not_know():
    from apex.normalization import MixedFusedRMSNorm

    assert MixedFusedRMSNorm(8, 1e-3, sequence_parallel_enabled=False).eps == 1e-3


def test_the_mixed_functions_give_the_weights_dtype():
    from apex.normalization.fused_layer_norm import mixed_dtype_fused_rms_norm_affine

    x, weight = torch.full((1, 4), 3.0).to("npu"), torch.full((4,), 2.0).to("npu", torch.float16)
    torch.testing.assert_close(mixed_dtype_fused_rms_norm_affine(x, weight, (4,))[0].cpu(), weight.cpu())
