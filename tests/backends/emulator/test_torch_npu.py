import importlib.metadata
import os
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import npu_notebook
from npu_notebook.backends.ascend import installed

pytestmark = pytest.mark.emulate


def randn(*shape):
    return torch.randn(shape).to("npu")


def attention(q, k, v, **options):
    """For (batch, sequence, heads, depth)."""
    heads_first = (each.transpose(1, 2) for each in (q, k, v))
    return functional.scaled_dot_product_attention(*heads_first, scale=0.3, enable_gqa=True, **options).transpose(1, 2)


def test_libraries_see_an_installed_torch_npu_until_it_is_hidden():
    import torch_npu

    assert importlib.metadata.version("torch_npu") == torch_npu.__version__
    assert os.path.isdir(os.environ["ASCEND_HOME_PATH"])
    assert not installed()
    npu_notebook.disable()
    assert "ASCEND_HOME_PATH" not in os.environ
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("torch_npu")


def test_the_doctor_does_not_take_the_emulators_folder_for_cann():
    from npu_notebook.diagnostics.doctor.machine import Machine

    assert Machine().cann_home is None


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("torch_npu.npu_ffn", "exists on the chip"),
        ("from torch_npu import npu_ffn", "exists on the chip"),
        ("torch.ops.npu.npu_ffn", "exists on the chip"),
        ("from torch_npu.utils import FlopsCounter", "FlopsCounter"),
        ("torch_npu.utils.FlopsCounter", "exists on the chip"),
        ("import torch_npu.dynamo", "exists on the chip"),
        ("torch_npu.npu_fnn", "neither has torch_npu 2.13"),
    ],
)
def test_a_missing_name_says_whether_the_chip_has_it(code, message):
    with pytest.raises((AttributeError, ImportError), match=message):
        exec(f"import torch, torch_npu\n{code}")


@pytest.mark.parametrize(
    "code",
    ["torch.npu.NPUPluggableAllocator('a.so', 'new', 'free')", "torch_npu.utils.cpp_extension.NpuExtension('a', [])"],
    ids=["allocator", "extension"],
)
def test_native_code_says_that_it_needs_a_chip(code):
    with pytest.raises(npu_notebook.UnsupportedError, match="a chip"):
        exec(f"import torch, torch_npu\n{code}")


def test_libraries_find_no_new_cann_and_no_wrapped_getenv():
    from torch_npu.npu.utils import _is_gte_cann_version
    from torch_npu.utils import patch_getenv

    assert not _is_gte_cann_version("9.0.0", module="CANN")
    assert patch_getenv._orig_getenv is os.getenv


def test_the_gradient_operator_agrees_with_autograd():
    import torch_npu

    for layout, shape, more in (
        ("BSND", (2, 5), {}),
        ("TND", (5,), {"actual_seq_qlen": [2, 5], "actual_seq_kvlen": [2, 5]}),
        ("TND", (5,), {"actual_seq_qlen": [2, 5], "actual_seq_kvlen": [2, 5], "softmax_layout": "TND"}),
    ):
        inputs = [randn(*shape, heads, 8).requires_grad_() for heads in (4, 2, 2)]
        more = {**more, "atten_mask": torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu(), "sparse_mode": 3}
        output, largest, total, *_ = torch_npu.npu_fusion_attention(*inputs, 4, layout, scale=0.3, **more)
        slope = torch.randn_like(output)
        got = torch_npu.npu_fusion_attention_grad(
            *inputs,
            slope,
            4,
            layout,
            softmax_max=largest,
            softmax_sum=total,
            attention_in=output,
            scale_value=0.3,
            **more,
        )
        torch.testing.assert_close(got[:3], torch.autograd.grad(output, inputs, slope))


def test_the_inference_operators_attend_to_the_keys_that_are_in_use():
    import torch_npu

    q, (k, v) = randn(2, 3, 4, 8), randn(2, 2, 6, 2, 8)
    common = {"num_heads": 4, "num_key_value_heads": 2, "input_layout": "BSND"}
    mask = torch.ones(3, 6, dtype=torch.bool).triu(1).npu()
    got = torch_npu.npu_prompt_flash_attention(q, k, v, atten_mask=mask, scale_value=0.3, **common)
    torch.testing.assert_close(got, attention(q, k, v, is_causal=True))

    want = torch.cat([attention(q[[row], :1], k[[row], :used], v[[row], :used]) for row, used in enumerate([6, 4])])
    got = torch_npu.npu_incre_flash_attention(q[:, :1], k, v, actual_seq_lengths=[6, 4], scale_value=0.3, **common)
    torch.testing.assert_close(got, want)

    pages, table = [each.reshape(4, 3, 16).flip(0) for each in (k, v)], torch.tensor([[3, 2], [1, 0]]).int().npu()
    got, lse = torch_npu.npu_fused_infer_attention_score(
        q[:, :1],
        *pages,
        block_table=table,
        block_size=3,
        actual_seq_lengths_kv=[6, 4],
        scale=0.3,
        softmax_lse_flag=True,
        **common,
    )
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(lse[1, 0, 0, 0], (k[1, :4, 0] @ q[1, 0, 0] * 0.3).logsumexp(0))


def test_each_way_of_routing_gives_the_mixture_of_experts():
    import torch_npu as npu

    x, weights = randn(5, 4), randn(3, 4, 6)
    gates, experts, rows = npu.npu_moe_gating_top_k_softmax(randn(5, 3), k=2)
    want = torch.einsum("tk,ti,tkio->to", gates, x, weights[experts.long()])

    def through_experts(tokens, ends):
        return npu.npu_grouped_matmul([tokens], [weights], group_list=ends.long(), split_item=2, group_type=0)[0]

    tokens, places, ordered = npu.npu_moe_init_routing(x, rows, experts, 5)
    ends = npu.npu_moe_compute_expert_tokens(ordered, 3)
    torch.testing.assert_close(
        npu.npu_moe_finalize_routing(through_experts(tokens, ends), None, None, None, gates, places, experts), want
    )
    tokens, places = npu.npu_moe_token_permute(x, experts)
    torch.testing.assert_close(npu.npu_moe_token_unpermute(through_experts(tokens, ends), places, gates), want)
    tokens, places, ends, _ = npu.npu_moe_init_routing_v2(x, experts, expert_num=3, expert_tokens_num_flag=True)
    torch.testing.assert_close(
        npu.npu_moe_finalize_routing(through_experts(tokens, ends), None, None, None, gates, places, experts, 2), want
    )


def test_an_operator_without_a_backward_passes_no_gradient():
    x = randn(2, 3).requires_grad_()
    with pytest.warns(UserWarning, match="npu_grouped_matmul has no backward"):
        torch.ops.npu.npu_grouped_matmul.default([x], [randn(3, 4)], group_type=-1)[0].sum().backward()
    assert x.grad is None


def test_an_option_that_the_emulator_lacks_is_refused():
    with pytest.raises(NotImplementedError, match=r"has no act_type\. The real operator supports"):
        torch.ops.npu.npu_grouped_matmul([randn(2, 3)], [randn(3, 4)], act_type=1)


def test_the_profiler_writes_a_trace_that_is_called_emulated():
    from torch_npu import profiler

    options = {"schedule": profiler.schedule(0, 1, 1, 1), "on_trace_ready": profiler.tensorboard_trace_handler("out")}
    with pytest.warns(UserWarning, match="emulated"), profiler.profile(**options) as running:
        for _ in range(3):
            randn(2).cos()
            running.step()
    (trace,) = Path("out").glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/trace_view.json")
    assert "aten::cos" in trace.read_text()


def test_an_external_stream_is_the_stream_behind_its_pointer():
    stream = torch.npu.Stream()
    assert torch.npu.ExternalStream(stream.npu_stream) == stream
