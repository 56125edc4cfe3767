import functools
import sys
import types

import pytest
import torch
from torch.nn import functional

from tests.substitutes import reference
from tests.substitutes.reference import assert_matches

pytestmark = [pytest.mark.transfer, pytest.mark.both_backends]


def test_a_scale_of_zero_or_less_hides_the_same_keys():
    from flash_attn import flash_attn_func

    for scale in (0.0, -0.5):
        pair = (functools.partial(f, causal=True, softmax_scale=scale) for f in (flash_attn_func, reference.batched))
        assert_matches(*pair, [(1, 3, 2, 8)] * 3)


def test_the_first_versions_functions_align_to_the_top_left():
    from flash_attn.flash_attn_interface import flash_attn_unpadded_kvpacked_func

    offsets = [torch.tensor([0, end], dtype=torch.int32).to("npu") for end in (2, 4)]
    assert_matches(
        lambda q, kv: flash_attn_unpadded_kvpacked_func(q, kv, *offsets, 2, 4, 0.0, None, True),
        lambda q, kv: reference.attention(q, *kv[:2].unbind(1), causal=True),
        [(2, 2, 8), (4, 2, 2, 8)],
    )


def test_cross_entropy_matches_the_reference():
    from flash_attn.losses.cross_entropy import CrossEntropyLoss

    labels = torch.tensor([1, 4, -100])
    loss = CrossEntropyLoss(label_smoothing=0.1, logit_scale=2.0, lse_square_scale=0.3)

    def plain(x):
        z_loss = 0.3 * (2 * x[:2]).logsumexp(1).square().mean()
        return functional.cross_entropy(2 * x, labels, label_smoothing=0.1) + z_loss

    assert_matches(lambda x: loss(x, labels.to("npu")), plain, [(3, 5)])


def test_rearrange_is_that_of_einops(monkeypatch):
    from flash_attn.bert_padding import rearrange

    monkeypatch.setitem(sys.modules, "einops", types.SimpleNamespace(rearrange=lambda *given, **axes: (given, axes)))
    assert rearrange(1, "(a b) -> a b", a=2) == ((1, "(a b) -> a b"), {"a": 2})


def test_keys_of_another_batch_size_are_refused():
    from flash_attn import flash_attn_func

    q = torch.ones(2, 3, 2, 8).to("npu")
    with pytest.raises(RuntimeError, match="agree"):
        flash_attn_func(q, q[:1], q[:1], softcap=1.0)
