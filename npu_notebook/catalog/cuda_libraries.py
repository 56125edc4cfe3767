"""Libraries that run without CUDA, but know no other accelerator. They reach the NPU only under the transfer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    package: str
    advice: str
    """What happens without the transfer, and what to pass."""
    names: tuple[str, ...] = ()
    """The functions and classes that choose a device. With none, importing the package is enough."""
    keyword: str = ""
    """The argument that asks for a GPU, if the library is harmless without it."""


_LIGHTNING = (
    "Lightning has no NPU accelerator. Without the transfer, accelerator='auto' trains on the CPU and 'gpu' fails. "
    "Keep the transfer on, or write an Accelerator for the NPU."
)
_CHOOSES_CUDA = (
    "{} looks for CUDA by itself, so without the transfer it may run on the CPU. Keep the transfer on, or pass the "
    "NPU as its device and check that the model is on the NPU."
)
_PASS_THE_DEVICE = "By default {} uses CUDA if it is available, and otherwise the CPU. Pass device='npu' to {}."

KNOW_ONLY_CUDA = {
    library.package: library
    for library in (
        Library("lightning", _LIGHTNING),
        Library("lightning_fabric", _LIGHTNING),
        Library("pytorch_lightning", _LIGHTNING),
        Library("stable_baselines3", _PASS_THE_DEVICE.format("stable-baselines3", "each algorithm, and to load()")),
        Library("sb3_contrib", _PASS_THE_DEVICE.format("sb3-contrib", "each algorithm, and to load()")),
        Library("clip", _PASS_THE_DEVICE.format("CLIP", "clip.load()"), ("load",)),
        Library("whisper", _PASS_THE_DEVICE.format("Whisper", "load_model()"), ("load_model",)),
        *(Library(name, _CHOOSES_CUDA.format(name)) for name in ("bert_score", "easyocr", "fastai", "flair", "stanza")),
        Library(
            "spacy", "spaCy reaches a GPU only through CUDA, so it runs on the CPU.", ("prefer_gpu", "require_gpu")
        ),
        Library(
            "ray",
            "num_gpus counts NVIDIA GPUs, and an Ascend machine has none. Ask for resources={'NPU': 1} instead.",
            keyword="num_gpus",
        ),
        Library(
            "timm",
            "timm's prefetching loader moves batches to CUDA by default, which fails without the transfer. "
            "Pass device=torch.device('npu'), or use_prefetcher=False.",
            ("create_loader", "PrefetchLoader"),
        ),
        Library(
            "ultralytics",
            "By default Ultralytics uses CUDA if it is available, and otherwise the CPU. Keep the transfer on, unless "
            "your version accepts device='npu'.",
        ),
    )
}

CUDA_OPTIONS = frozenset({"accelerator"})
"""Keywords whose `cuda` is a library's own word, for which it has no `npu`."""

OWN_CUDA = frozenset(
    """catboost ctranslate2 cudf cuml cv2 faiss faster_whisper jax lightgbm mindspore mxnet numba onnxruntime
    oneflow paddle taichi tensorflow tvm warp xgboost""".split()
)
"""Libraries with a `cuda` of their own, which torch_npu does nothing for."""

OWN_CUDA_METHOD = frozenset({"dgl", "tensordict", "torch_geometric", "torch_sparse", "torchrl", "pytorch3d", "kornia"})
"""Libraries whose containers move with `.to()`, and need not have the `.npu()` that tensors get."""

_FAISS = "faiss has GPU indexes for CUDA only. Keep the index on the CPU, or search with torch.topk on the NPU."
CUDA_ONLY_CALLS = {
    "enable_xformers_memory_efficient_attention": "It needs xformers' CUDA kernels. Remove the call.",
    **dict.fromkeys(
        ("StandardGpuResources", "index_cpu_to_gpu", "index_cpu_to_all_gpus", "GpuIndexFlatL2", "GpuIndexFlatIP"),
        _FAISS,
    ),
}
"""Functions and methods that need CUDA, in packages that otherwise do not."""

CUDA_PROVIDER, ASCEND_PROVIDER = "CUDAExecutionProvider", "CANNExecutionProvider"
NVIDIA_PROVIDERS = (CUDA_PROVIDER, "TensorrtExecutionProvider")
PROVIDER_ADVICE = (
    f"On Ascend, ONNX Runtime's provider is {ASCEND_PROVIDER}. Install onnxruntime-cann, and check the provider's "
    "options. Without it the session runs on the CPU."
)
