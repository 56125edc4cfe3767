"""What asks for NVIDIA's hardware or software in shell scripts, job scripts, Dockerfiles and their settings."""

import re
from dataclasses import dataclass

from npu_notebook.catalog.rules import Status


@dataclass(frozen=True)
class LauncherRule:
    name: str
    pattern: re.Pattern[str]
    status: Status
    advice: str


def _rule(name: str, pattern: str, status: Status, advice: str) -> LauncherRule:
    return LauncherRule(name, re.compile(pattern, re.MULTILINE), status, advice)


GPU_FILES = r"/dev/nvidia\w*|/proc/driver/nvidia"
GPU_PROBE_ADVICE = "This looks for an NVIDIA GPU, and finds none on Ascend. Look for npu-smi instead."

LAUNCHER_RULES = (
    _rule(
        "cuda-image",
        r"""(?:\bFROM[ \t]+(?:--\S+[ \t]+)?|\b(?:image|IMAGE)["']?[ \t]*[:=][ \t]*["']?)"""
        r"""[^\s"']{0,200}(?:nvidia|nvcr\.io|cuda|-gpu)[^\s"']*|\bnvcr\.io/\S+|\bnvidia/cuda:\S+""",
        "unsupported",
        "This image is built for CUDA. Start from one that has CANN, and install torch_npu in it.",
    ),
    _rule(
        "container-gpus",
        r"""\bdocker\b.{0,300}?--gpus\b|--runtime[ =]nvidia|\bnvidia-docker\b|\bnvidia\.com/gpu\b"""
        r"""|\b(?:runtime|driver):[ \t]*["']?nvidia|\bNVIDIA_VISIBLE_DEVICES\b|(?<=\s)--nv\b""",
        "unsupported",
        "This gives the container NVIDIA GPUs. Give it the NPUs and the host's Ascend driver instead.",
    ),
    _rule(
        "scheduler-gpus",
        r"--gres[ =]gpu\S*|(?:#SBATCH|\bsrun|\bsbatch|\bsalloc)\b.{0,300}?\s(?:--gpus[\w-]*|-G)\b"
        r"|#PBS.{0,300}gpus=\S+|#BSUB[ \t]+-gpu\b",
        "approximate",
        "This asks the scheduler for GPUs. Each cluster names its NPUs in its own way: ask its administrator.",
    ),
    _rule(
        "cuda-toolkit",
        r"\b(?:module[ \t]+(?:load|add)|conda[ \t]+install|apt(?:-get)?[ \t]+install)\b.{0,300}?"
        r"(?i:cuda|cudnn|nccl)\S*|\bnvcc\b|^[ \t]*-[ \t]*(?:\w+::)?(?:cudatoolkit|pytorch-cuda|cuda-toolkit)\b",
        "unsupported",
        "This needs CUDA's toolkit. On Ascend, install CANN and source its set_env.sh.",
    ),
    _rule(
        "gpu-probe",
        r"\b(?:command -v|which|type|hash|if|elif|while|until)[ \t]+(?:![ \t]*)?nvidia-smi\b|" + GPU_FILES,
        "approximate",
        GPU_PROBE_ADVICE,
    ),
    _rule(
        "one-process-per-gpu",
        r"--nproc[_-]per[_-]node[ =]gpu\b",
        "approximate",
        "torchrun counts CUDA devices for this. Give the number of NPUs.",
    ),
    _rule(
        "accelerate-config",
        r"\bdistributed_type:[ \t]*MULTI_GPU\b",
        "approximate",
        "accelerate's name for several NPUs is MULTI_NPU.",
    ),
    _rule(
        "python-in-shell",
        r"\btorch\.cuda\.[a-z]\w*|\.cuda\(|\.is_cuda\b|\.(?:to|device)\(\\?[\"']cuda",
        "approximate",
        "Python inside a launcher is not rewritten. Write npu here, or move the code into a .py file.",
    ),
    _rule(
        "cuda-variable",
        r"\b(?:NCCL_[A-Z0-9_]+|TORCH_NCCL_\w+|CUDA_HOME|CUDA_DEVICE_\w+|TORCH_CUDA_ARCH_LIST|CUBLAS_\w+)(?==)",
        "ignored",
        "Ascend does not read this variable. HCCL has variables of its own, whose names start with HCCL_.",
    ),
)

REPOSITORIES = {
    "flash-attention": "flash-attn",
    "tiny-cuda-nn": "tinycudann",
    "transformerengine": "transformer-engine",
}
"""The distribution that installing from a repository gives, where their names differ."""

PINS_TORCH = ("torchaudio", "torchtext", "torchvision", "vllm", "xformers")
"""Each release of these requires one exact torch."""

NVIDIA_SMI_ADVICE = "On Ascend, run `npu-smi info`. Its options and its output differ."

RANK_VARIABLES = ("LOCAL_WORLD_SIZE", "LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")
"""In which torchrun, deepspeed and mpirun tell a rank how many ranks its machine has."""
DEVICE_OPTIONS = re.compile(r"(?:--num[_-]gpus|--nproc[_-]per[_-]node|accelerate\b.* --num[_-]processes)[ =]([0-9]+)\b")
"""With which a launcher is asked for a number of devices."""
