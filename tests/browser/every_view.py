"""A notebook that shows every view, with paths, lines and notes as long as those of real projects."""

FOLDER = "projects/image_classification_experiments/resnet50_mixed_precision_baseline"
FILES = {
    f"{FOLDER}/train_with_gradient_accumulation.py": """import torch


def train_one_epoch(number_of_steps=2):
    weights_of_the_first_layer = torch.ones(8, 8, device="cuda:0", dtype=torch.float32, requires_grad=True)
    for step in range(number_of_steps):
        predictions = torch.randn(4, 8).to(torch.device("cuda", 0), non_blocking=True) @ weights_of_the_first_layer
        torch.nn.functional.huber_loss(predictions.logcumsumexp(0), torch.zeros_like(predictions)).backward()
    peak_memory_in_gigabytes = torch.cuda.max_memory_allocated(torch.cuda.current_device()) / 1024**3
    return torch.cuda.get_device_capability(), torch.cuda.get_device_properties(0).name, peak_memory_in_gigabytes


def squared_error(difference):
    return (difference**2).sum()


if __name__ == "__main__":
    train_one_epoch()
    torch.eye(8, dtype=torch.float64, device="cuda") @ torch.ones(8, 8, dtype=torch.float64, device="cuda")
""",
    f"{FOLDER}/custom_kernels/fused_attention_with_rotary_embeddings.py": """import cupy
import torch

if torch.cuda.is_available():
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = torch.cuda.is_bf16_supported()
    torch.distributed.init_process_group(backend="nccl", init_method="env://")
""",
    # Which view classes the kernel has drawn, so that a new one cannot be left out of this notebook.
    "drawn.py": """from npu_notebook.ui.view import View


def html(view, draw=View.html):
    with open("drawn.txt", "a") as names:
        print(*(each.__name__ for each in type(view).__mro__), file=names)
    return draw(view)


View.html = html
""",
}

CELLS = {
    "status": f"""%load_ext npu_notebook
import sys, warnings, drawn, torch
from torch import nn
warnings.simplefilter("ignore")
sys.path.append("{FOLDER}")
from train_with_gradient_accumulation import squared_error, train_one_epoch
%npu_transfer on --devices 2 --memory 64MiB""",
    "breakpoints": "%npu_break --device cuda:1 --status unsupported\n%npu_break off",
    "trace": """%%npu_trace
torch.backends.cuda.matmul.allow_tf32 = True
for index in range(2):
    if torch.cuda.get_device_capability(index)[0] >= 0:
        torch.cuda.reset_peak_memory_stats(torch.device(f"cuda:{index}"))  # so that each epoch reports a peak of its own
scale = torch.ones(1024, device="cuda:1")
train_one_epoch();""",
    "news": "torch.backends.cudnn.benchmark = True\ntorch.cuda.get_device_capability();",
    "calls": "%npu_calls",
    "devices": "%npu_devices",
    "tensors": """class MultiHeadAttentionWithRelativePositionBias(nn.Module):
    def __init__(self):
        super().__init__()
        self.query_key_value_projection = nn.Linear(8, 8)
        self.relative_position_bias_table_for_all_heads = torch.ones(8)

    def forward(self, x):
        return squared_error(self.query_key_value_projection(x))

attention = MultiHeadAttentionWithRelativePositionBias().cuda()
encoded_validation_batch = {"attention_mask_of_the_decoder": torch.ones(2, 16, 12, 64, 8, device="cuda:0")}
%npu_tensors""",
    "hint": 'encoded_validation_batch["attention_mask_of_the_decoder"] * attention.relative_position_bias_table_for_all_heads',
    "explain": f"""%%npu_explain
[rank3]: /home/user/{FOLDER}/train_with_gradient_accumulation.py:7: call aclnnCast failed, error code is 561103
[rank3]: EZ9999: Parse dynamic kernel config fail.
ImportError: libhccl.so: cannot open shared object file: No such file or directory""",
    "doctor": "%npu_doctor",
    "profile": "%%npu_profile\nfor epoch in range(2):\n    train_one_epoch()\n    total = scale.sum().item()",
    "chip": "%npu_profile --open profiles",
    "compare": """%%npu_compare
outputs_in_half_precision = nn.ModuleDict({"encoder_self_attention": attention}).half()["encoder_self_attention"](torch.full((4, 8), 6e3, device="cuda").half())""",
    "memory": """%%npu_memory
train_one_epoch()
activations_kept_for_the_backward_pass = [torch.ones(5, 1024, 1024, device="cuda:0", dtype=torch.float32) for _ in range(3)]""",
    "scan": f"%npu_scan {FOLDER}",
    "port": f"%npu_port {FOLDER}",
    "check": f"%npu_check --no-port --project {FOLDER} {FOLDER}/train_with_gradient_accumulation.py",
    "ranks": f"""%%npu_distributed --nproc 2
print("saved /home/user/{FOLDER}/checkpoints/epoch_0001_validation_accuracy_0.7512.safetensors")
torch.ones(3, device="cuda")""",
    "live": '%npu_devices --live\nlater = torch.ones(1 << 20, device="cuda:1")',
}
