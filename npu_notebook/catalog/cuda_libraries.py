"""Libraries that run without CUDA, but know no other accelerator. They reach the NPU only under the transfer."""

import re
from dataclasses import dataclass

from npu_notebook.catalog.operators.advice import FLOAT8_PRODUCT, INT4


@dataclass(frozen=True)
class Library:
    package: str
    advice: str
    """What happens without the transfer, and what to pass."""
    source: str
    """The release and the file in which the advice was read. None of it has been run on an NPU."""
    names: tuple[str, ...] = ()
    """The functions and classes that choose a device. With none, importing the package is enough."""
    position: int | None = None
    """Where those take their `device`, if it may be given by position."""
    keyword: str = ""
    """The argument that asks for a GPU, if the library is harmless without it."""


_LIGHTNING = (
    "Lightning has no NPU accelerator. Without the transfer, accelerator='auto' trains on the CPU and 'gpu' fails. "
    "Keep the transfer on, or write an Accelerator for the NPU."
)
_LIGHTNING_SOURCE = "lightning 2.6.6, fabric/connector.py and fabric/utilities/device_parser.py"
_CUDA_OR_CPU = "By default {} uses CUDA if it is available, and otherwise the CPU. {}."
_TO_EACH_ALGORITHM = "Pass device='npu' to each algorithm, and to load()"

KNOW_ONLY_CUDA = {
    library.package: library
    for library in (
        Library("lightning", _LIGHTNING, _LIGHTNING_SOURCE),
        Library("lightning_fabric", _LIGHTNING, _LIGHTNING_SOURCE),
        Library("pytorch_lightning", _LIGHTNING, _LIGHTNING_SOURCE),
        Library(
            "stable_baselines3",
            _CUDA_OR_CPU.format("stable-baselines3", _TO_EACH_ALGORITHM),
            "stable-baselines3 2.9.2, common/utils.py",
        ),
        Library("sb3_contrib", _CUDA_OR_CPU.format("sb3-contrib", _TO_EACH_ALGORITHM), "sb3-contrib 2.9.2, tqc/tqc.py"),
        Library(
            "clip",
            _CUDA_OR_CPU.format("CLIP", "Pass device='npu' to clip.load()"),
            "openai/CLIP, clip/clip.py",
            ("load",),
            position=1,
        ),
        Library(
            "whisper",
            _CUDA_OR_CPU.format("Whisper", "Pass device='npu' to load_model()"),
            "openai/whisper, whisper/__init__.py",
            ("load_model",),
            position=1,
        ),
        Library(
            "bert_score",
            _CUDA_OR_CPU.format("BERTScore", "Pass device='npu' to score() and to BERTScorer()"),
            "bert-score 0.3.13, score.py and scorer.py",
        ),
        Library(
            "easyocr",
            _CUDA_OR_CPU.format(
                "EasyOCR", "Reader() takes gpu='npu', but then uses DataParallel. Keep the transfer on"
            ),
            "easyocr 1.7.2, easyocr.py",
        ),
        Library(
            "fastai",
            _CUDA_OR_CPU.format("fastai", "Its default device cannot be the NPU, so keep the transfer on"),
            "fastai 2.8.12, torch_core.py",
        ),
        Library(
            "flair",
            _CUDA_OR_CPU.format("Flair", "Set flair.device = torch.device('npu') before you load a model"),
            "flair 0.15.1, __init__.py",
        ),
        Library(
            "stanza",
            _CUDA_OR_CPU.format("Stanza", "Pass device='npu' to Pipeline()"),
            "stanza 1.15.1, pipeline/core.py",
        ),
        Library(
            "dgl",
            "DGL's graph kernels are for CUDA and the CPU. Keep the graphs on the CPU, or use torch_geometric.",
            "dmlc/dgl, include/dgl/runtime/c_runtime_api.h",
        ),
        Library(
            "spacy",
            "spaCy reaches a GPU through CuPy, which needs CUDA. prefer_gpu() leaves it on the CPU, and require_gpu() "
            "fails.",
            "thinc 10.0.0, util.py",
            ("prefer_gpu", "require_gpu"),
        ),
        Library(
            "ray",
            "Ray does not count an NPU as a GPU, so num_gpus cannot be met. Ask for resources={'NPU': 1} instead.",
            "ray 2.61.0, _private/accelerators/npu.py",
            keyword="num_gpus",
        ),
        Library(
            "timm",
            "timm's prefetching loader moves batches to CUDA by default, which fails without the transfer. "
            "Pass device=torch.device('npu'), or use_prefetcher=False.",
            "timm 1.0.32, data/loader.py",
            ("create_loader", "PrefetchLoader"),
        ),
        Library(
            "ultralytics",
            _CUDA_OR_CPU.format(
                "Ultralytics", "Pass device='npu:0', which 8.4.190 accepts. If yours refuses it, keep the transfer on"
            ),
            "ultralytics 8.4.190, utils/torch_utils.py",
        ),
    )
}

TORCHVISION_MODULES = re.compile(
    r"torchvision\.(?:ops\.(?:\w+\.)?(?:DeformConv2d|(?:PS|MultiScale)?RoI(?:Align|Pool))"
    r"|models\.detection\.(?:\w+\.)?(?:(?:Faster|Mask|Keypoint)RCNN|(?:faster|mask|keypoint)rcnn_\w+))"
)
"""The layers and models that call one of torchvision's own operators when they train."""

CUDA_OPTIONS = frozenset({"accelerator"})
"""Keywords whose `cuda` is a library's own word, for which it has no `npu`."""

OWN_CUDA = frozenset(
    """catboost ctranslate2 cudf cuml cv2 faiss faster_whisper jax lightgbm mindspore mxnet numba onnxruntime
    oneflow paddle taichi tensorflow tvm warp xgboost""".split()
)
"""Libraries with a `cuda` of their own, which torch_npu does nothing for."""

OWN_CUDA_METHOD = frozenset({"dgl", "tensordict", "torch_geometric", "torch_sparse", "torchrl", "pytorch3d", "kornia"})
"""Libraries whose containers move with `.to()`, and need not have the `.npu()` that tensors get."""

_FAISS = "faiss's GPU indexes cannot use an NPU. Keep the index on the CPU, or search with torch.topk on the NPU."
CUDA_ONLY_CALLS = {
    **dict.fromkeys(("_weight_int4pack_mm", "_convert_weight_to_int4pack"), INT4),
    **dict.fromkeys(("Int4WeightOnlyConfig", "int4_weight_only"), f"Drop this option of torchao. {INT4}"),
    "flex_attention": "It is compiled to Triton kernels for GPUs. Use scaled_dot_product_attention with a mask.",
    "enable_xformers_memory_efficient_attention": "It needs xformers' CUDA kernels. Remove the call.",
    **dict.fromkeys(
        ("StandardGpuResources", "index_cpu_to_gpu", "index_cpu_to_all_gpus", "GpuIndexFlatL2", "GpuIndexFlatIP"),
        _FAISS,
    ),
}
"""Functions and methods that need CUDA, in packages that otherwise do not. The first is from diffusers 0.43.0."""

CUDA_PROVIDER, ASCEND_PROVIDER = "CUDAExecutionProvider", "CANNExecutionProvider"
NVIDIA_PROVIDERS = (CUDA_PROVIDER, "TensorrtExecutionProvider")
PROVIDER_ADVICE = (
    f"On Ascend, ONNX Runtime's provider is {ASCEND_PROVIDER}. Install onnxruntime-cann, and check the provider's "
    "options. Without it the session runs on the CPU."
)
"""From ONNX Runtime's page on the CANN execution provider."""
FLOAT8_CALLS = {
    **dict.fromkeys(("_scaled_mm", "_scaled_grouped_mm", "scaled_mm"), FLOAT8_PRODUCT),
    **dict.fromkeys(
        (
            "convert_to_float8_training",
            "Float8DynamicActivationFloat8WeightConfig",
            "FineGrainedFP8Config",
            "FbgemmFp8Config",
        ),
        "Chips before the 950 cannot compute in float8. Drop this option, and use bfloat16.",
    ),
}
"""For the chips that lack float8."""
