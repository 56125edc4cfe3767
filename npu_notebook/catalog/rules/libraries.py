"""Rules for the CUDA options of other libraries."""

from npu_notebook.catalog.packages import CUDA_ONLY
from npu_notebook.catalog.rules.rule import Porting, Rule, at, each

FLOAT32_UNDER_AUTOCAST = {
    "deform_conv2d": True,
    "nms": False,
    "ps_roi_align": True,
    "ps_roi_pool": True,
    "roi_align": True,
    "roi_pool": True,
}
"""The operators that torchvision runs in float32 under CUDA's autocast, and whether it casts the result back."""

RULES = [
    *each(
        "torchvision.ops",
        " ".join(FLOAT32_UNDER_AUTOCAST),
        "special",
        note="Under autocast it runs in float32, as on CUDA. In ported code, cast its inputs with .float().",
        porting=Porting(reported="never"),
    ),
    Rule(
        "transformers.PreTrainedModel.from_pretrained",
        "special",
        parameters=at(None, "device_map", "map_location"),
        patched_at="transformers.modeling_utils.PreTrainedModel.from_pretrained",
    ),
    Rule(
        "transformers.pipeline",
        "translate",
        parameters=at(None, "device", "index"),
        patched_at="transformers.pipelines.base.Pipeline",
    ),
    Rule(
        "transformers.TrainingArguments",
        "special",
        "approximate",
        "tf32 sets torch.npu.matmul.allow_hf32 and torch.npu.conv.allow_hf32. HF32 does not round as TF32 does.",
        at(None, "tf32"),
        patched_at="transformers.training_args.TrainingArguments.__post_init__",
    ),
    Rule(
        "transformers.BitsAndBytesConfig",
        "special",
        "approximate",
        CUDA_ONLY["bitsandbytes"].alternative,
        patched_at="transformers.utils.quantization_config.BitsAndBytesConfig",
    ),
]
