"""The libraries and research repositories that `make test-stacks` runs, and what is expected of each."""

from dataclasses import dataclass
from pathlib import Path

PINNED = ("torch==2.14.1", "torchvision==0.29.1")
RESULTS = Path(__file__).with_name("results.json")


@dataclass(frozen=True)
class Stack:
    name: str
    """The library's distribution, or a repository as `owner/name` on GitHub."""
    program: str
    does: str
    also: str = ""
    """Other distributions that the program needs."""
    needs_transfer: str = ""
    """Why the ported program does not reach the NPU on plain torch_npu. Empty if it does."""
    calls: str = ""
    """A substitute that the call log must show."""
    source: str = ""
    """For a repository, the folder in it from which it is imported."""

    @property
    def is_repository(self):
        return "/" in self.name


_IMPORTS = "It needs the substitute for {}."
STACKS = (
    Stack("deepspeed", "deepspeed_zero.py", "ZeRO stage 2 in bfloat16, on one device"),
    Stack(
        "diffusers",
        "diffusers_tiny.py",
        "A pipeline with three schedulers, offloading, a training step",
        "accelerate transformers",
    ),
    Stack("gpytorch", "gpytorch_exact.py", "An exact Gaussian process: a step and a prediction"),
    Stack("kornia", "kornia_augment.py", "Augmentations and losses, with backward"),
    Stack(
        "lightning",
        "lightning_ddp.py",
        "DDP on two devices, in mixed precision",
        needs_transfer="It has no NPU accelerator.",
    ),
    Stack("monai", "monai_unet.py", "Transforms, a 3D UNet step, sliding-window inference"),
    Stack("open_clip_torch", "open_clip_step.py", "A CLIP step with checkpointing and autocast"),
    Stack(
        "pytorch-ignite",
        "ignite_train.py",
        "A trainer in mixed precision, and metrics",
        needs_transfer="Its device() knows no NPU, and gives the CPU.",
    ),
    Stack("sentence-transformers", "sentence_embeddings.py", "Encoding and search in float16"),
    Stack(
        "stable-baselines3",
        "sb3.py",
        "PPO and SAC, saving and loading",
        needs_transfer="Its default device is CUDA, or else the CPU.",
    ),
    Stack(
        "timm",
        "timm_train.py",
        "The prefetching loader, mixup, the scaler and EMA",
        needs_transfer="Its prefetching loader moves batches to CUDA.",
    ),
    Stack("torch_geometric", "pyg.py", "GCN, GAT and SAGE layers on a batch"),
    Stack(
        "torchvision",
        "detection_amp.py",
        "Mask R-CNN under autocast: a step and a prediction",
        needs_transfer="Its operators have no autocast rule for the NPU. torchvision_npu was not tried.",
    ),
    Stack("trl", "trl_sft_lora.py", "SFT with LoRA, then generation", "datasets peft"),
    Stack(
        "ultralytics",
        "yolo.py",
        "YOLO: a prediction and an epoch",
        needs_transfer="It reads a device number as a CUDA device.",
    ),
    Stack(
        "facebookresearch/dinov2",
        "dinov2_step.py",
        "A training step on crops of two sizes",
        "",
        _IMPORTS.format("xformers"),
        "xformers.ops.memory_efficient_attention",
    ),
    Stack(
        "mistralai/mistral-inference",
        "mistral_generate.py",
        "Generation with a rotating cache",
        "simple-parsing",
        _IMPORTS.format("xformers"),
        "xformers.ops.fmha.memory_efficient_attention",
        "src",
    ),
    Stack(
        "Wan-Video/Wan2.1",
        "wan_step.py",
        "A training step of the diffusion model",
        "easydict einops ftfy imageio",
        _IMPORTS.format("flash_attn"),
        "flash_attn.flash_attn_varlen_func",
    ),
)
