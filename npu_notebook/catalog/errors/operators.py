"""Errors of one operator: its dtype, its arguments, its kernel and its compilation."""

from npu_notebook.catalog.errors.known_error import BLOCKING, CANN, PLOG, TORCH_NPU, KnownError, Rank

ERRORS = (
    KnownError(
        "no-bfloat16",
        Rank.CAUSE,
        "The operator has no bfloat16 kernel on this chip. First-generation 910 chips and the 310P have none at all.",
        "Use float16 or float32: `dtype=torch.float16` for the model, `fp16=True` in place of `bf16=True`.",
        signs=(
            "not implemented for DT_BFLOAT16",
            "bfloat16 of tbe.dsl ... is not supported",
            "data type DT_BFLOAT16 of input",
        ),
        weak_signs=("Device does not support bfloat16", "Your setup doesn't support bf16"),
        sources=("hiyouga/LlamaFactory#4165", "Ascend/pytorch#148"),
        about="operator",
    ),
    KnownError(
        "float64-gradient",
        Rank.CAUSE,
        "A float64 tensor needs a gradient, but a cast to float64 on the NPU gives float32.",
        "Make the tensor float32. One from NumPy, such as `torch.tensor(np.log(0.1))`, is float64 unless you pass "
        "`dtype=torch.float32`.",
        signs=("returned an invalid gradient at index ... expected dtype Double but got float",),
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "unsupported-dtype",
        Rank.CAUSE,
        "The operator has no kernel for this dtype on this chip; float64 and complex types are the usual ones.",
        "Run it under the transfer, or run the port that `check --out` writes: both keep the values. "
        "Or cast the input to a dtype that the message lists, if that holds all its values.",
        signs=(
            "not implemented for DT_",
            "should be in dtype support list",
            "can not cast to promote dtype",
            "Not_Supported_Data_Type(E ...",
            "scalar_type: ... is not surpported",
            "data type DT_ ... of input ... is not supported",
        ),
        weak_signs=("data type DT_ ... is not supported", "dtype ... not support ... DT_"),
        codes={"100026": "", "EZ0007": ""},
        sources=("flagos-ai/FlagGems#3267", "Ascend/pytorch#158", "hiyouga/LlamaFactory#6694"),
        about="dtype",
    ),
    KnownError(
        "no-float8",
        Rank.CAUSE,
        "Chips before the Ascend 950 cannot cast float8 tensors, or compute with them.",
        "Convert the float8 weights on the CPU, before they move: `tensor.to(torch.bfloat16)`. Or load a bfloat16 or "
        "float16 checkpoint.",
        signs=("Float8_e4m3fn has not been supported", "Float8_e5m2 has not been supported"),
        sources=("Comfy-Org/ComfyUI#14653", "Ascend/pytorch#100", TORCH_NPU),
    ),
    KnownError(
        "too-many-dimensions",
        Rank.CAUSE,
        "Most NPU kernels take at most 8 dimensions, and so does a copy, such as `.contiguous()` after `.permute()`.",
        "Merge neighbouring dimensions, or drop those of size 1, before this step. Or do it on the CPU.",
        signs=("tensor cannot be larger than 8 dimensions",),
        sources=("sgl-project/sglang#14159",),
        about="operator",
    ),
    KnownError(
        "attention-mask",
        Rank.CAUSE,
        "The fused attention operator does not broadcast its mask as CUDA's does.",
        'Expand the mask to `[batch, 1, query, key]` and make it contiguous, or use `attn_implementation="eager"`.',
        signs=("unsupported atten_mask shape",),
        sources=("vllm-project/vllm-ascend#6573", "vllm-project/vllm-omni#845"),
    ),
    KnownError(
        "invalid-argument",
        Rank.FAILURE,
        "An operator rejected an argument: a shape, dtype or value outside what its NPU kernel takes.",
        "The text after the code names the argument. Check the same call on the CPU, then cast, reshape or split the "
        f"input. {BLOCKING}",
        signs=(
            *(f"Invalid_Argument({operators} ..." for operators in ("EZ", "E5", "E6")),
            "Invalid_Argument_Shape_Mismatch(E ...",
            "Invalid_Argument_Input_ ... _Missing(E ...",
        ),
        codes={
            **dict.fromkeys(("EZ0001", "EZ0002", "EZ0003", "EZ0004", "EZ0005", "EZ1001", "161002"), ""),
            "161001": "a required tensor is missing",
        },
        sources=("InternLM/lmdeploy#2769", "flagos-ai/FlagGems#3267", CANN),
        about="arguments",
    ),
    KnownError(
        "unsupported-shape",
        Rank.FAILURE,
        "The operator's kernel does not support these shapes or attributes, so it could not plan (tile) the work.",
        "The line above `Tiling failed` names the limit. Pad, split or reshape the input, use the unfused "
        "operator, or try a newer CANN.",
        signs=("Not_Supported_Shape(E ...", "Inner_Error_Tiling_Fail(E ..."),
        weak_signs=("Failed to execute tiling function", "Tiling failed", "tiling func failed", "InferShape failed"),
        codes={"561002": "", "561001": "the output's shape could not be inferred", "148050": ""},
        sources=("vllm-project/vllm-ascend#8523", "vllm-project/vllm-ascend#6573"),
        about="arguments",
    ),
    KnownError(
        "channels-last",
        Rank.CAUSE,
        "The NPU does not support `channels_last`.",
        "Remove `memory_format=torch.channels_last`; the results are the same.",
        signs=(
            "Only contiguous_format or preserve_format is supported",
            "Only c10::MemoryFormat::Contiguous is supported",
            "NPU contiguous operator only supported contiguous memory format",
            "NPU contiguous operator only supportted contiguous memory format",
            "NPU only support format is contiguous_format",
        ),
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "no-kernel",
        Rank.CAUSE,
        "The operator has no kernel for this chip, and cannot fall back to the CPU.",
        "Use another operator, run this step on the CPU with `.cpu()`, or upgrade torch_npu and CANN. "
        "`%%npu_profile` lists such operators by line.",
        signs=(
            *(
                f"with arguments from the '{key}' backend"
                for key in ("NPU", "SparseNPU", "SparseCsrNPU", "QuantizedNPU", "NestedTensorNPU", "AutogradNPU")
            ),
            "do not have aclnn implementation",
            "No supported Ops kernel and engine are found",
        ),
        weak_signs=(
            "PrivateUse1' backend",
            "Could not run 'aten:: ... with arguments from the 'CPU' backend",
            "DispatchStub: unsupported device type ...",
            "_copy_from_and_resize now only support copy with same size",
        ),
        codes={"100024": "", "EZ0501": "", "EZ3002": "", "EZ3003": "", "E60034": "", "E68060": ""},
        sources=(TORCH_NPU, CANN),
        about="dtype",
    ),
    KnownError(
        "fallback-disabled",
        Rank.CAUSE,
        "The operator has no NPU kernel, and `TORCH_NPU_FALLBACK_CPU_DISABLE=1` forbids running it on the CPU.",
        "Replace the operator, or `unset TORCH_NPU_FALLBACK_CPU_DISABLE`.",
        signs=("CPU fallback is disabled by TORCH_NPU_FALLBACK_CPU_DISABLE",),
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "internal-format",
        Rank.CAUSE,
        "The operator does not accept a tensor in one of the chip's private layouts.",
        "Set `torch.npu.config.allow_internal_format = False` before making any tensor.",
        signs=(
            "do not support internal format",
            "format ... but ... FRACTAL_NZ",
            "not support ... FRACTAL_NZ",
            "Not_Supported_Format(E ...",
        ),
        codes={"EZ0006": ""},
        sources=(TORCH_NPU, CANN),
    ),
    KnownError(
        "operator-compile",
        Rank.FAILURE,
        "CANN's graph engine could not compile or run the operator, likely for this dtype, shape or layout.",
        "Before the first tensor, try `torch.npu.set_compile_mode(jit_compile=False)` and "
        "`torch.npu.config.allow_internal_format = False`. Then try another dtype, or a newer CANN.",
        signs=("Inner_Error_Compile_Fail(E ...", "Compilation_Error(EB ..."),
        weak_signs=("Failed to compile Op", "Compile operator failed"),
        codes=dict.fromkeys(("500002", "E20001", "E20007", "E22001", "E40021", "E90000", "E90003", "EB0000"), ""),
        sources=("hiyouga/LlamaFactory#7986", "Ascend/pytorch#73"),
        about="arguments",
    ),
    KnownError(
        "triton-compile",
        Rank.FAILURE,
        "triton-ascend could not compile a kernel. Probably it does not support this chip or CANN, or the kernel's "
        "blocks are too large.",
        "Use the triton-ascend released with your CANN, lower the block sizes, or use the eager path.",
        signs=("bishengir-compile: for the --target option", "[ERROR][Triton][BEG]"),
        weak_signs=("MLIRCompilationError", "ub overflow, requires"),
        sources=("vllm-project/vllm-ascend#7421", "sgl-project/sglang#16360"),
    ),
    KnownError(
        "atb-operator",
        Rank.SYMPTOM,
        "An ATB (NNAL) operator rejected its inputs, likely a dtype or shape that this chip does not support.",
        "Check that NNAL's version is CANN's, and try float16. Restart with `ASCEND_LAUNCH_BLOCKING=1` "
        "to find the line; ATB's own log names the argument.",
        weak_signs=("Operation setup failed", "setup failed!", "CreateOperation failed"),
    ),
    KnownError(
        "graph-capture",
        Rank.FAILURE,
        "Something that an NPU graph cannot record happened during capture, usually a synchronisation or a copy.",
        "Move `.item()`, `.cpu()`, prints and new streams out of the captured code, or run without graphs "
        "(for vLLM, `--enforce-eager`).",
        signs=(
            "NPU graphs must be captured on a non-default stream",
            "during NPU graph capture",
            "the current capture mode does not support this operation",
            "Not allow to synchronize captured-stream",
        ),
        codes=dict.fromkeys(map(str, (*range(107024, 107032), 107036, 107038, 507903)), ""),
        sources=("Ascend/pytorch#77", CANN),
    ),
    KnownError(
        "kernel-launch",
        Rank.SYMPTOM,
        "CANN could not find or launch the operator's kernel. Probably the kernels package does not match the chip or "
        "CANN, or the kernel does not take these inputs.",
        "If even simple operators fail, install the kernels (ops) package for this chip at the toolkit's version. "
        "Otherwise the lines after the code name the input.",
        codes={"561103": "", "561000": ""},
        sources=("vllm-project/vllm-ascend#4859", "Ascend/pytorch#90"),
        about="arguments",
    ),
    KnownError(
        "earlier-operator",
        Rank.VAGUE,
        "An operator that was queued earlier failed. Operators run asynchronously, so this traceback probably does "
        "not show its line.",
        f"{BLOCKING} The real error is printed above this one.",
        signs=(
            "The Inner error is reported as above",
            "current working operator name is",
            "Since the operator is called asynchronously",
        ),
        sources=("Comfy-Org/ComfyUI#7784",),
        about="arguments",
    ),
    KnownError(
        "operator-failed",
        Rank.VAGUE,
        "An operator failed inside CANN; the lines after `Inner Error` say why.",
        f"{BLOCKING} Try that call on the CPU to check its inputs. {PLOG}",
        signs=("call aclnn ... failed", "OPS function error"),
        codes={"EZ9999": "", "EZ9903": "", "361001": "", "E19999": "", "E29999": "", "E89999": ""},
        sources=("modelscope/ms-swift#2517",),
        about="arguments",
    ),
)
