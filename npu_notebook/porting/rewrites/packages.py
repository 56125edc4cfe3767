"""What needs a manual change: CUDA kernels, and libraries' CUDA options."""

import ast
import re
from collections.abc import Iterator

from npu_notebook.catalog.cuda_libraries import KNOW_ONLY_CUDA
from npu_notebook.catalog.optimizers import BITSANDBYTES_OPTIONS, needs_bitsandbytes
from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.catalog.rules import RULES
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import last_name, string
from npu_notebook.porting.program import Program

KERNEL = RULES["torch.utils.cpp_extension.load"].note
_CUDA_SOURCE = re.compile(r"__global__\s+(?:static\s+)?void\b")
_QUANTISED = CUDA_ONLY["bitsandbytes"].alternative
_LIGHTNING = KNOW_ONLY_CUDA["lightning"].advice
_TF32 = "transformers refuses tf32 without a GPU. Remove it, and set torch.npu.matmul.allow_hf32."
_FLASH_ATTENTION = "transformers runs this on torch_npu's fused attention, so it works on the NPU without flash-attn."


def find(program: Program) -> Iterator[ScanFinding]:
    for node in program.texts if program.mentions("__global__") else ():
        if _CUDA_SOURCE.search(node.value):
            yield program.finding(node, "cuda-kernel", "unsupported", KERNEL, before="__global__")
    for keyword in program.nodes(ast.keyword):
        if keyword.arg in (*BITSANDBYTES_OPTIONS, "optim", "tf32", "accelerator", "attn_implementation"):
            yield from _option(program, keyword)


def _option(program: Program, keyword: ast.keyword) -> Iterator[ScanFinding]:
    is_on, text = getattr(keyword.value, "value", None) is True, string(keyword.value) or ""
    function = last_name(getattr(program.parents[keyword], "func", None))
    if (keyword.arg in BITSANDBYTES_OPTIONS and is_on) or (keyword.arg == "optim" and needs_bitsandbytes(text)):
        yield program.finding(keyword, "transformers.BitsAndBytesConfig", "approximate", _QUANTISED)
    elif text == "flash_attention_2":
        yield program.finding(keyword, "transformers.flash_attention_2", "exact", _FLASH_ATTENTION, action="none")
    elif keyword.arg == "tf32" and is_on:
        yield program.finding(keyword, "transformers.TrainingArguments", "unsupported", _TF32)
    elif keyword.arg == "accelerator" and text == "gpu" and function in ("Trainer", "Fabric"):
        yield program.finding(keyword, "lightning", "unsupported", _LIGHTNING)
