"""Rules for autocast, loss scaling and torch.backends."""

from npu_notebook.catalog.chips import CUDA_VERSION, CUDNN_VERSION
from npu_notebook.catalog.optimizers import FUSED_SCALING
from npu_notebook.catalog.rules.rule import Porting, Rule, at, each

_TYPE = at(0, "device_type", "device_type")
_HF32 = "Sets torch.npu.{}.allow_hf32. HF32 is Ascend's reduced-precision float32, and does not round as TF32 does."
_BOTH_HF32 = _HF32.format("matmul.allow_hf32 and torch.npu.conv")
_ONLY_TF32 = "A change to TF32 also sets allow_hf32 of torch.npu.matmul or torch.npu.conv. Other flags have no effect."
_NO_CUDNN = "Ascend does not use cuDNN."
_NO_CUBLAS = "Ascend does not use cuBLAS or cuSOLVER."
_ATTENTION = "CUDA's attention kernels do not exist on Ascend, which chooses its own kernel."
_HARMLESS = Porting(harmless=True)
_ONLY_FOR_CUDA = Porting("remove", matters_on_cuda=True)

RULES = [
    *each("torch.amp", "autocast is_autocast_available", "translate", parameters=_TYPE),
    *each("torch.amp", "custom_fwd custom_bwd", "translate", parameters=at(None, "device_type", "device_type")),
    *each(
        "torch",
        "amp.GradScaler distributed.fsdp.sharded_grad_scaler.ShardedGradScaler",
        "translate",
        parameters=at(0, "device", "device_type", implied=True),
    ),
    *each("torch.cuda.amp", "autocast custom_fwd custom_bwd", "translate", target="torch.npu.amp.{}"),
    Rule(
        "torch.cuda.amp.GradScaler",
        "translate",
        target="torch.npu.amp.GradScaler",
        # torch's own scaler can step a fused optimizer, and torch_npu's cannot.
        porting=Porting("device_first", "torch.amp.GradScaler", import_note=FUSED_SCALING),
    ),
    Rule("torch.npu.amp.GradScaler.step", "special", "approximate", f"{FUSED_SCALING} The transfer works around it."),
    Rule("torch.cuda.amp.amp_definitely_not_available", "answer", answer=False),
    *each("torch", "get_autocast_dtype set_autocast_dtype", "translate", parameters=_TYPE),
    Rule("torch.is_autocast_enabled", "special", parameters=_TYPE, porting=Porting("device_if_no_arguments")),
    Rule("torch.set_autocast_enabled", "special", parameters=_TYPE),
    Rule("torch.get_autocast_gpu_dtype", "special", target="torch.npu.get_autocast_dtype"),
    Rule("torch.set_autocast_gpu_dtype", "special", target="torch.npu.set_autocast_dtype"),
    Rule("torch.library.register_autocast", "translate", parameters=at(1, "device_type", "device_type")),
    Rule(
        "torch.set_float32_matmul_precision", "special", "approximate", _HF32.format("matmul"), porting=Porting("hf32")
    ),
    Rule(
        "torch.backends.cuda.matmul.allow_tf32",
        "special",
        "approximate",
        _HF32.format("matmul"),
        target="torch.npu.matmul.allow_hf32",
        porting=_HARMLESS,
    ),
    Rule(
        "torch.backends.cudnn.allow_tf32",
        "special",
        "approximate",
        _HF32.format("conv"),
        target="torch.npu.conv.allow_hf32",
        porting=_HARMLESS,
    ),
    Rule(
        "torch.backends.cuda.matmul.fp32_precision", "special", "approximate", _HF32.format("matmul"), porting=_HARMLESS
    ),
    Rule("torch.backends.cudnn.conv.fp32_precision", "special", "approximate", _HF32.format("conv"), porting=_HARMLESS),
    *(
        Rule(f"{module}.fp32_precision", "special", "approximate", _BOTH_HF32, porting=_HARMLESS)
        for module in ("torch.backends", "torch.backends.cudnn")
    ),
    *(
        # These modules are wrappers, which keep the module with the functions as `m`.
        Rule(
            f"{module}.{name}", "special", "approximate", _ONLY_TF32, patched_at=f"{module}.m.{name}", porting=_HARMLESS
        )
        for module in ("torch.backends", "torch.backends.cudnn")
        for name in ("flags", "set_flags")
    ),
    *each(
        "torch.backends.cuda.matmul",
        "allow_bf16_reduced_precision_reduction allow_fp16_accumulation allow_fp16_reduced_precision_reduction",
        "special",
        "ignored",
        _NO_CUBLAS,
    ),
    *each("torch.backends.cudnn", "benchmark enabled", "special", "ignored", _NO_CUDNN),
    Rule(
        "torch.backends.cudnn.deterministic",
        "special",
        "ignored",
        f"{_NO_CUDNN} For repeatable results call torch.use_deterministic_algorithms(True).",
    ),
    Rule("torch.backends.cudnn.*", "keep", "ignored", _NO_CUDNN),
    Rule(
        "torch.backends.cudnn.is_available",
        "answer",
        note=_NO_CUDNN,
        answer=True,
        for_native=False,
        target="torch.npu.is_available",
        patched_at="torch.backends.cudnn.m.is_available",
    ),
    Rule(
        "torch.backends.cudnn.version",
        "answer",
        "approximate",
        f"{_NO_CUDNN} The transfer gives {CUDNN_VERSION}.",
        answer=CUDNN_VERSION,
        for_native=None,
        patched_at="torch.backends.cudnn.m.version",
    ),
    *each(
        "torch.backends.cuda",
        "enable_cudnn_sdp enable_flash_sdp enable_math_sdp enable_mem_efficient_sdp",
        "answer",
        "ignored",
        _ATTENTION,
        porting=_ONLY_FOR_CUDA,
    ),
    *each(
        "torch",
        "backends.cuda.sdp_kernel nn.attention.sdpa_kernel",
        "special",
        "ignored",
        _ATTENTION,
        porting=_ONLY_FOR_CUDA,
    ),
    *each("torch.backends.cuda", "preferred_blas_library preferred_linalg_library", "answer", "ignored", _NO_CUBLAS),
    Rule("torch.backends.cuda.is_built", "answer", answer=True, for_native=False),
    Rule("torch.backends.cuda.*", "keep", "ignored", "It configures or asks about CUDA's own libraries."),
    Rule(
        "torch.version.cuda",
        "special",
        "approximate",
        f"It is None in the CPU build of torch, which Ascend needs. The transfer gives {CUDA_VERSION!r}.",
    ),
]
