import pytest
import torch
from torch.nn import functional

from tests.substitutes.reference import assert_matches, statuses

pytestmark = [pytest.mark.transfer, pytest.mark.both_backends]

# Each bias, and the keys that each of four queries sees.
BIASES = {
    "None": "111111 111111 111111 111111",
    "LowerTriangularMask()": "100000 110000 111000 111100",
    "LowerTriangularFromBottomRightMask()": "111000 111100 111110 111111",
    "LowerTriangularFromBottomRightMask().make_local_attention(2)": "011000 001100 000110 000011",
    "LocalAttentionFromBottomRightMask(0, 1)": "001100 000110 000011 000001",
    "BlockDiagonalMask.from_seqlens([1, 3], [2, 4])": "110000 001111 001111 001111",
    "BlockDiagonalCausalMask.from_seqlens([1, 3], [2, 4])": "100000 001000 001100 001110",
    "BlockDiagonalMask.from_seqlens([1, 3], [2, 4]).make_causal_from_bottomright()": "110000 001100 001110 001111",
    "BlockDiagonalMask.from_seqlens([1, 3], [2, 4]).make_local_attention(2)": "100000 001000 001100 000110",
    "BlockDiagonalMask.from_seqlens([1, 3]).make_local_attention(2)": "1000 0100 0110 0011",
    "BlockDiagonalMask.from_seqlens([1, 3], [2, 4]).make_local_attention_from_bottomright(2)": "110000 001100 000110 000011",
    "BlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens([2, 2], 3, [2, 3])": "100000 110000 000110 000111",
}


def attention(q, k, v, mask=None, scale=None):
    heads_first = (each.transpose(1, 2) for each in (q, k, v))
    return functional.scaled_dot_product_attention(*heads_first, mask, scale=scale).transpose(1, 2)


def test_each_bias_hides_what_xformers_documents():
    from xformers.ops import fmha, memory_efficient_attention

    for text, picture in BIASES.items():
        bias = eval(text, dict(vars(fmha.attn_bias)))
        seen = torch.tensor([[mark == "1" for mark in row] for row in picture.split()])
        assert_matches(
            lambda q, k, v, bias=bias: memory_efficient_attention(q, k, v, bias, scale=0.4),
            lambda q, k, v, seen=seen: attention(q, k, v, seen, 0.4),
            [(1, 4, 2, 8), (1, seen.shape[1], 2, 8), (1, seen.shape[1], 2, 8)],
            case=text,
        )
        assert bias is None or (bias.materialize(seen.shape) == 0).equal(seen), text


def test_a_tensor_as_the_bias_takes_the_plain_path_and_gets_a_gradient():
    from xformers.ops import memory_efficient_attention

    assert_matches(memory_efficient_attention, attention, [(2, 3, 2, 8), (2, 5, 2, 8), (2, 5, 2, 8), (2, 2, 3, 5)])
    assert statuses("memory_efficient_attention") == {"approximate"}


def test_inputs_without_heads_or_with_groups_keep_their_shape():
    from xformers.ops import memory_efficient_attention

    assert_matches(memory_efficient_attention, functional.scaled_dot_product_attention, [(2, 3, 8)] * 3)
    assert_matches(
        memory_efficient_attention,
        lambda *inputs: attention(*(each.flatten(2, 3) for each in inputs)).unflatten(2, (2, 3)),
        [(2, 4, 2, 3, 8)] * 3,
    )


def test_a_list_of_tensors_is_joined_and_split_again():
    from xformers.ops import fmha

    def joined(a, b):
        bias, x = fmha.BlockDiagonalMask.from_tensor_list([a, b])
        return torch.cat([each.flatten(1) for each in bias.split(fmha.memory_efficient_attention(x, x, x, bias))], 1)

    assert_matches(
        joined, lambda *xs: torch.cat([attention(x, x, x).flatten(1) for x in xs], 1), [(2, 3, 2, 8), (2, 5, 2, 8)]
    )


def test_swiglu_matches_the_reference():
    from xformers.ops import SwiGLU, swiglu

    def plain(x, w1, b1, w2, b2, w3, b3):
        return (functional.silu(x @ w1.T + b1) * (x @ w2.T + b2)) @ w3.T + b3

    def module(x, w1, b1, w2, b2, w3, b3):
        weights = {"w12.weight": torch.cat([w1, w2]), "w12.bias": torch.cat([b1, b2]), "w3.weight": w3, "w3.bias": b3}
        return torch.func.functional_call(SwiGLU(4, 6, 2), weights, x, strict=True)

    for form in (swiglu, module):
        assert_matches(form, plain, [(3, 4), (6, 4), (6,), (6, 4), (6,), (2, 6), (2,)], case=form.__name__)


def test_the_indexing_operators_match_the_reference():
    from xformers.ops import index_select_cat, scaled_index_add, unbind

    rows = torch.tensor([2, 0])
    assert_matches(
        lambda x, y, s: scaled_index_add(x.clone(), rows.to("npu"), y, s, 0.5),
        lambda x, y, s: x + torch.stack([y[1], 0 * y[0], y[0]]) * s * 0.5,
        [(3, 2, 4), (2, 2, 4), (4,)],
    )
    assert_matches(
        lambda x: index_select_cat(unbind(x, 1), [rows.to("npu")] * 2),
        lambda x: x[rows].transpose(0, 1).flatten(),
        [(3, 2, 4)],
    )


def test_a_boolean_bias_is_refused():
    from xformers.ops import memory_efficient_attention

    q = torch.ones(1, 2, 1, 8).to("npu")
    with pytest.raises(ValueError, match="-inf"):
        memory_efficient_attention(q, q, q, torch.ones(1, 1, 2, 2).bool().to("npu"))


def test_the_choice_of_a_kernel_changes_nothing():
    from xformers.ops import MemoryEfficientAttentionFlashAttentionOp, fmha

    for op in ((None, None), MemoryEfficientAttentionFlashAttentionOp, (fmha.cutlass.FwOp, None)):
        assert_matches(lambda *x, op=op: fmha.memory_efficient_attention(*x, op=op), attention, [(1, 3, 2, 8)] * 3)


def test_lengths_that_a_decoding_loop_changes_in_place_are_used():
    from xformers.ops import fmha

    bias = fmha.attn_bias.BlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens([2, 2], 3, [2, 1])
    bias.q_seqinfo.seqstart.copy_(torch.arange(3))
    bias.k_seqinfo.seqlen.add_(1)
    seen = torch.tensor([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0]]).bool()
    assert_matches(
        lambda *inputs: fmha.memory_efficient_attention(*inputs, bias),
        lambda *inputs: attention(*inputs, seen),
        [(1, 2, 2, 8), (1, 6, 2, 8), (1, 6, 2, 8)],
    )
