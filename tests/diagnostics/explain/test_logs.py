"""Logs in the shape of public reports, retyped with other names, paths and numbers."""

import re

import pytest

import npu_notebook
from npu_notebook.catalog.errors import KNOWN_ERRORS
from npu_notebook.error_search import diagnose

STAMP = "[ERROR] 2026-01-02-03:04:05 (PID:77, Device:0, RankID:-1) ERR00100 PTA call acl api failed.\n"
FALLBACK = "[W102 Fallback.cpp:250] Warning: CAUTION: The operator '{}' is not currently supported on the NPU backend and will fall back to run on the CPU.\n"
STACK = "frame #2: <unknown function> + 0xffd5f8 (0xfffd in /opt/lib/libtorch_npu.so)\n" * 40


def frames(*packages):
    lines = [f'  File "/opt/lib/python3.11/site-packages/{name}/core.py", line 9, in start\n    begin()\n' for name in packages]  # fmt: skip
    return 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    main()\n' + "".join(lines)


# The log, its first rule, and words of that answer.
LOGS = {
    "expm1 in float64": (
        f"RuntimeError: expm1:../opapi/Struct.cpp:1310 NPU function error: call aclnnExpm1 failed, error code is 161002\n{STAMP}"
        "[PID: 77] 2026-01-02-03:04:05.970.240 AclNN_Parameter_Error(EZ1001): Tensor self not implemented for DT_DOUBLE, should be in dtype support list [DT_FLOAT,DT_FLOAT16,].",
        "unsupported-dtype",
        ["`expm1`", "on float64", "It takes float32, float16."],
    ),
    "an older wording, wrapped, on a rank": (
        "[rank2]: RuntimeError: call aclnnRepeatInterleave\n[rank2]: IntWithDim failed, detail:EZ1001: self not implemented for DT_DOU\n[rank2]: BLE",
        "unsupported-dtype",
        ["`repeat_interleave`", "on float64", "It takes"],
    ),
    "the name after the stack": (
        f"EZ1001: self not implemented for DT_COMPLEX64.\n{STACK}RuntimeError: The Inner error is reported as above. The current working operator name is aclnnIndex.\n",
        "unsupported-dtype",
        ["`index`", "on complex64", "works around"],
    ),
    "the nearer of two kernels": (
        "Warning: call aclnnAdd failed, retrying\ncall aclnnMm failed\nEZ1001: self not implemented for DT_DOUBLE",
        "unsupported-dtype",
        ["`mm`"],
    ),
    "a kernel that the table lacks": (
        "call aclnnQuantMatmulWeightNz failed\nTensor scale not implemented for DT_FLOAT16, should be in dtype support list [DT_BFLOAT16,DT_FLOAT,].",
        "unsupported-dtype",
        ["aclnnQuantMatmulWeightNz", "It takes bfloat16, float32."],
    ),
    "a kernel that refuses every complex dtype": (
        "call aclnnRoll failed\nself not implemented for DT_COMPLEX128, should be in dtype support list [DT_FLOAT,].",
        "unsupported-dtype",
        ["on complex128. No other dtype helps"],
    ),
    "torch_npu's own name for a dtype": (
        "RuntimeError: self scalar_type:UInt64is not surpported.\n[ERROR] ERR01002 OPS invalid type",
        "unsupported-dtype",
        ["The dtype is uint64.", "Cast to int64"],
    ),
    "the graph compiler's wording": (
        "op type Conv3D is not found in this op store.[Dynamic shape check]: data type DT_BFLOAT16 of input [x] is not supported. Data Type: {DT_FLOAT16,DT_INT8}\n"
        "No supported Ops kernel and engine are found for [Conv3D7], optype [Conv3D].\nbuild op model failed, result = 500002",
        "no-bfloat16",
        ["`conv3d`", "on bfloat16"],
    ),
    "an empty list of dtypes": (
        "Tensor self not implemented for DT_INT32, should be in dtype support list [].\ncall aclnnInplaceIndexFill failed, error code is 161002",
        "unsupported-dtype",
        ["no cast helps", "masked_fill"],
    ),
    "a fault of the AI CPU": (
        "E39999: Inner Error!\nE39999 An exception occurred during AICPU execution, stream_id:3, errcode:21008\nsynchronize stream failed, runtime result = 507018",
        "kernel-fault",
        ["Code 507018"],
    ),
    "a dtype alone": ("self not implemented for DT_DOUBLE", "unsupported-dtype", ["The dtype is float64."]),
    "bfloat16 on a 310P": (
        "RuntimeError: call aclnnCast failed, detail:EZ1001: self not implemented for DT_BFLOAT16, should be in dtype support list [DT_FLOAT16,DT_FLOAT,].",
        "no-bfloat16",
        ["aclnnCast", "fp16=True"],
    ),
    "nine dimensions": (
        f"call aclnnInplaceCopy failed, error code is 161002\n{STAMP}AclNN_Parameter_Error(EZ1001): The self tensor cannot be larger than 8 dimensions.",
        "too-many-dimensions",
        ["`copy`", "Merge"],
    ),
    "float8": ("what():  Float8_e4m3fn has not been supported\nERR01007 OPS feature not supported", "no-float8", ["bfloat16"]),
    "conv3d in groups": (
        "[rank0]: RuntimeError: call aclnnConvolution failed, detail:EZ1001: [PID: 77] Conv3dv2 only supports groups = 1 or groups = cin",
        "invalid-argument",
        ["`convolution`", "x.chunk(groups, 1)"],
    ),
    "two fallbacks": (
        FALLBACK.format("torchvision::nms") + "step 1\n" * 100_000 + FALLBACK.format("aten::_transformer_encoder_layer_fwd"),
        "cpu-fallback",
        ["`nms`, `_transformer_encoder_layer_fwd`", "set_fastpath_enabled"],
    ),
    "the AI CPU": (
        "[W ArgSortKernelNpuOpApi.cpp:26] Warning: Warning: kernel [ArgSort] can not support dtype int32 or int64 on AiCore, Now this kernel is running on AiCpu.If you are more concerned",
        "ai-cpu",
        ["`argsort`", "float32"],
    ),
    "64 bits": (
        "[W AddKernelNpu.cpp:82] Warning: The oprator of add is executed, Currently High Accuracy but Low Performance OP with 64-bit has been used, Please Do Some Cast",
        "slow-64-bit",
        ["`add`", "int32"],
    ),
    "a code with no stamp": ("EL0004: Failed to allocate memory.", "out-of-memory", []),
    "a numbered code with no stamp": ("E40021: Failed to compile Op [TransData]", "operator-compile", ["TransData"]),
    "unordered devices": (
        "+ export ASCEND_RT_VISIBLE_DEVICES=3,2\nRuntimeError: No NPUs are available",
        "visible-devices",
        ["increasing order"],
    ),
    "ordered devices": ("+ export ASCEND_RT_VISIBLE_DEVICES=2,10\nRuntimeError: No NPUs are available", "no-device", []),
    "unordered devices that were not the cause": (
        "ASCEND_RT_VISIBLE_DEVICES=3,2 python a.py\nRuntimeError: NPU out of memory. Tried to allocate 2 GiB",
        "out-of-memory",
        [],
    ),
    "nccl": (frames("torch") + "RuntimeError: Distributed package doesn't have NCCL built in", "nccl-backend", ["hccl"]),
    "nccl's class": (
        frames("torch_npu") + "AttributeError: module 'torch.distributed' has no attribute 'ProcessGroupNCCL'",
        "nccl-backend",
        ["hccl"],
    ),
    "a CUDA-only package, through torch": (
        frames("transformers", "bitsandbytes", "torch") + "AssertionError: Torch not compiled with CUDA enabled\n",
        "bitsandbytes",
        ["msModelSlim"],
    ),
    "a CUDA-only package, in its own words": (
        frames("cupy") + "cupy_backends.cuda.api.runtime.CUDARuntimeError: cudaErrorInsufficientDriver\n",
        "cupy",
        [],
    ),
    "another package, through torch": (
        frames("apex", "transformers", "torch") + "AssertionError: Torch not compiled with CUDA enabled\n",
        "cuda-call",
        ["%npu_transfer on"],
    ),
    "a run with the transfer on": (
        "AssertionError: Torch not compiled with CUDA enabled\nnpu-notebook: 4 calls in 4 rows (4 exact) on the ascend backend",
        "cuda-call",
        ["The transfer is on"],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LOGS)
def test_the_answer_names_what_the_log_is_about(name):
    log, rule, words = LOGS[name]
    first = diagnose(log)[0]
    assert first.rule == rule
    assert [each for each in words if each not in f"{first.cause} {first.fix}"] == []


@pytest.mark.parametrize(
    "log",
    ["E40021: the customer was not found", frames("flash_attn") + "ValueError: shapes differ\n"],
    ids=["another program's code", "an ordinary error in a CUDA-only package"],
)
def test_a_lookalike_gets_no_answer(log):
    assert diagnose(log) == []


def test_no_fix_advises_the_transfer_while_it_is_on():
    advises = re.compile(r"%npu_transfer on|npu-notebook run|with the transfer on")
    logs = [sign.replace(" ...", " x") for error in KNOWN_ERRORS if advises.search(error.fix) for sign in error.signs]
    assert len(logs) > 4
    assert [found.rule for log in logs for found in diagnose(log, translating=True) if advises.search(found.fix)] == []


@pytest.mark.transfer
@pytest.mark.parametrize("kind", [str, AssertionError], ids=["text", "exception"])
def test_explain_knows_that_the_transfer_is_on(kind):
    assert "The transfer is on" in npu_notebook.explain(kind("Torch not compiled with CUDA enabled"))["fix"][0]


@pytest.mark.parametrize(("devices", "rule"), [("1,0", "visible-devices"), ("0,1", "no-device")])
def test_an_exception_is_read_with_the_visible_devices_of_this_process(devices, rule, monkeypatch):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", devices)
    assert npu_notebook.explain(RuntimeError("No NPUs are available"))["rule"][0] == rule
