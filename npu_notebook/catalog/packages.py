"""Packages that need CUDA, and packages that must not be told that it is there."""

from dataclasses import dataclass

NATIVE = frozenset(
    {
        "accelerate",
        "bitsandbytes",
        "deepspeed",
        "diffusers",
        "mmengine",
        "npu_notebook",
        "peft",
        "torch",
        "torch_npu",
        "transformers",
        "triton",
        "trl",
    }
)
"""These have an NPU path of their own, or break when `torch.cuda.is_available()` is not the truth."""

NEED_REAL_CUDA = frozenset({"bitsandbytes", "deepspeed", "npu_notebook", "torch", "torch_npu", "triton"})
"""Of those, the ones that even the reference run of `check` cannot tell that CUDA is there."""

IMPORTS_FOR_THE_USER = frozenset(
    {"npu_notebook.launch.pickling", "torch.serialization", "transformers.dynamic_module_utils"}
)
"""Modules of those packages that import what the user's code needs: to unpickle it, or for `trust_remote_code`."""


@dataclass(frozen=True)
class Package:
    name: str
    """As it is imported."""
    distributions: tuple[str, ...]
    """As pip knows it. `*` stands for any ending."""
    alternative: str
    ascend_build: str | None = None
    """A distribution that provides the same import on Ascend."""
    plain_from: str = ""
    """The version from which it also runs with no CUDA. `alternative` then says how."""
    substitute: bool = False
    """Whether `npu_notebook.substitutes` has a module of this name, which the transfer serves in its place."""


_ATTENTION = "Use torch.nn.functional.scaled_dot_product_attention, or torch_npu.npu_fusion_attention."
_FLASH = f"{_ATTENTION} flash-attn-npu has flash-attn's functions for Ascend, under the name flash_attn_npu."
_CONVERT = "Export to ONNX and convert the model with CANN's ATC."
_KERNEL = "Use torch operators, or write the kernel in Ascend C."
_MAMBA = "Use the package's plain torch reference functions, or the Mamba models of transformers."
_QUANTISED = "Load the model in bfloat16 or float16, or quantise it with Huawei's msModelSlim."
_SPARSE = "There is no direct replacement. Huawei's DrivingSDK (mx_driving) has some sparse convolutions."
_MINDSPEED = "Use torch's own layers. For Megatron, use Huawei's MindSpeed."
_EXPERTS = (
    "Its kernels are for CUDA. Use torch_npu.npu_moe_token_permute and npu_grouped_matmul, or Huawei's MindSpeed."
)
_TABLES = "Its embedding kernels are for CUDA and the CPU. Use torch.nn.EmbeddingBag."
_RENDER = "There is no direct replacement. Use a renderer in plain torch, or write the kernel in Ascend C."

# Each is a name as it is imported, its distributions, and the alternative.
_OTHERS = (
    ("flashinfer", "flashinfer flashinfer-python", "Use torch_npu.npu_fused_infer_attention_score, or vllm-ascend."),
    ("flash_mla", "flash-mla", "Use torch_npu.npu_fused_infer_attention_score, or vllm-ascend."),
    ("sageattention", "sageattention", _ATTENTION),
    ("rotary_emb", "rotary-emb", "Use torch_npu.npu_rotary_mul."),
    ("dropout_layer_norm", "dropout-layer-norm", "Use torch.nn.LayerNorm, or torch_npu.npu_rms_norm."),
    ("fused_dense_lib", "fused-dense-lib", "Use torch.nn.Linear."),
    ("xentropy_cuda_lib", "xentropy-cuda-lib", "Use torch.nn.functional.cross_entropy."),
    ("transformer_engine", "transformer-engine transformer-engine-*", _MINDSPEED),
    ("grouped_gemm", "grouped-gemm", "Use torch_npu.npu_grouped_matmul."),
    ("deep_gemm", "deep-gemm", "Use torch_npu.npu_grouped_matmul."),
    ("deep_ep", "deep-ep", "Use torch_npu.npu_moe_distribute_dispatch, or Huawei's MindSpeed."),
    ("tutel", "tutel", _EXPERTS),
    ("megablocks", "megablocks", _EXPERTS),
    ("fmoe", "fastmoe", _EXPERTS),
    ("torchrec", "torchrec", _TABLES),
    ("fbgemm_gpu", "fbgemm-gpu fbgemm-gpu-genai", _TABLES),
    ("torchsparse", "torchsparse", _SPARSE),
    ("natten", "natten", "Use scaled_dot_product_attention with a mask of the neighbours."),
    ("mamba_ssm", "mamba-ssm", _MAMBA),
    ("selective_scan_cuda", "selective-scan", _MAMBA),
    ("causal_conv1d", "causal-conv1d", "Use torch.nn.functional.conv1d, with one group for each channel."),
    ("causal_conv1d_cuda", "", "Use torch.nn.functional.conv1d, with one group for each channel."),
    ("auto_gptq", "auto-gptq", _QUANTISED),
    ("awq_ext", "autoawq-kernels", _QUANTISED),
    ("exllamav2", "exllamav2", _QUANTISED),
    ("tensorrt", "tensorrt tensorrt-cu*", _CONVERT),
    ("torch_tensorrt", "torch-tensorrt", _CONVERT),
    ("torch2trt", "torch2trt", _CONVERT),
    ("tensorrt_llm", "tensorrt-llm", "Serve the model with vllm-ascend, or with Huawei's MindIE."),
    ("cupy", "cupy cupy-cuda*", "Use torch tensors on the NPU, or numpy on the CPU."),
    ("cupyx", "", "Use torch tensors on the NPU, or scipy on the CPU."),
    ("pycuda", "pycuda", _KERNEL),
    ("cutlass", "nvidia-cutlass nvidia-cutlass-*", _KERNEL),
    ("cudf", "cudf cudf-cu*", "Use pandas or polars on the CPU."),
    ("cuml", "cuml cuml-cu*", "Use scikit-learn on the CPU."),
    ("cugraph", "cugraph cugraph-cu*", "Use networkx on the CPU."),
    ("cuvs", "cuvs cuvs-cu*", "Use faiss-cpu, or torch.cdist and torch.topk on the NPU."),
    ("nvidia", "nvidia-dali*", "In place of DALI, use a DataLoader. torchvision_npu runs some transforms on the NPU."),
    ("GPUtil", "gputil", "Use torch.npu.mem_get_info(), or `npu-smi info`."),
    ("nvidia_smi", "", "Use torch.npu.mem_get_info(), or `npu-smi info`."),
    ("tinycudann", "tinycudann", "Write the encodings and the small networks in plain torch."),
    ("nvdiffrast", "nvdiffrast", _RENDER),
    ("diff_gaussian_rasterization", "diff-gaussian-rasterization", _RENDER),
    ("simple_knn", "simple-knn", "Use torch.cdist and torch.topk."),
    (
        "pointnet2_ops",
        "pointnet2-ops",
        "Write the sampling and grouping in plain torch. mmcv has a few of these operators for Ascend.",
    ),
    (
        "MultiScaleDeformableAttention",
        "multiscaledeformableattention",
        "Use the plain torch version, or that of mmcv 2.2.",
    ),
)

CUDA_ONLY = {
    package.name: package
    for package in (
        Package("flash_attn", ("flash-attn",), _FLASH, substitute=True),
        Package("flash_attn_interface", ("flash-attn-3",), _FLASH, substitute=True),
        Package("xformers", ("xformers",), _ATTENTION, substitute=True),
        Package(
            "apex",
            ("apex", "nvidia-apex"),
            "Use torch.amp for mixed precision, and torch.optim in place of its fused optimizers.",
            substitute=True,
        ),
        Package(
            "pynvml",
            ("pynvml", "nvidia-ml-py", "nvidia-ml-py3"),
            "Use torch.npu.mem_get_info(), or `npu-smi info`.",
            substitute=True,
        ),
        Package(
            "triton",
            ("triton",),
            "On a chip, install triton-ascend in place of triton. The emulator runs kernels with the standard triton, "
            "and `check` hands them to Huawei's compiler.",
            "triton-ascend",
            plain_from="3.0",
        ),
        Package(
            "bitsandbytes",
            ("bitsandbytes",),
            "From 0.46 on, bitsandbytes runs its NF4 and 8-bit layers as plain torch operators, which is slower than "
            "CUDA's kernels. For speed, load the model in bfloat16, or quantise it with Huawei's msModelSlim.",
            plain_from="0.46",
        ),
        Package("torch_scatter", ("torch-scatter",), "Use Tensor.scatter_reduce and index_add.", substitute=True),
        Package("spconv", ("spconv-cu*",), _SPARSE),
        *(Package(name, tuple(distributions.split()), alternative) for name, distributions, alternative in _OTHERS),
    )
}

CUDA_BUILDS = (
    Package("faiss", ("faiss-gpu", "faiss-gpu-*"), "Install faiss-cpu, or search with torch.topk on the NPU."),
    Package("onnxruntime", ("onnxruntime-gpu",), "Install onnxruntime-cann, which has the CANNExecutionProvider."),
)
"""Distributions for CUDA of packages that also have other builds, so that importing them is harmless."""
