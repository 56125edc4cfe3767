"""What shapes only costs on large models: `python -m benchmarks.large_models [7b] [70b] [405b] [ranks]`."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measuring import show

TOKENS, STEPS = 2048, 2


def lora_7b():
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

    model = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16).cuda()
    model = get_peft_model(model, LoraConfig(r=8, target_modules=["q_proj", "v_proj"]))
    data = [{"input_ids": torch.arange(TOKENS), "labels": torch.arange(TOKENS)}] * STEPS
    options = TrainingArguments("out", max_steps=STEPS, per_device_train_batch_size=1, bf16=True, report_to=[])
    Trainer(model, options, train_dataset=data).train()


def sharded(width, inner, layers):
    import torch
    import torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    from transformers import AutoModelForCausalLM, LlamaConfig

    dist.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    config = LlamaConfig(**sizes, num_attention_heads=width // 128, num_key_value_heads=8, use_cache=False)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.gradient_checkpointing_enable()
    for part in (*model.model.layers, model):
        fully_shard(part)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.arange(TOKENS, device="cuda")[None]
    for _ in range(STEPS):
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


JOBS = {
    "7b": ("Two LoRA steps of a 7B model", 1, 30, 2, lora_7b),
    "70b": ("Two FSDP steps of a 70B model on eight ranks", 8, 90, 8, lambda: sharded(8192, 28672, 80)),
    "405b": ("Two FSDP steps of a 405B model on 128 ranks", 128, None, None, lambda: sharded(16384, 53248, 126)),
    "one": ("Two FSDP steps of a 1B model on one rank", 1, None, None, lambda: sharded(2048, 8192, 16)),
    "eight": ("The same on eight ranks", 8, None, None, lambda: sharded(2048, 8192, 16)),
}


def memory_of(process):
    """Of a process and all below it. Pages that they share count once."""
    try:
        return sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True)))
    except psutil.Error:  # one has just ended
        return 0


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(name):
    title, ranks, seconds, gigabytes, _ = JOBS[name]
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    options = ["--shapes-only", "--chip=Ascend910B3", f"--devices={min(ranks, 8)}", "--memory-report=memory.json"]
    command = [
        sys.executable,
        "-m",
        "npu_notebook",
        "run",
        *options,
        *(launcher if name != "7b" else ()),
        __file__,
        name,
    ]
    variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "LARGE_MODEL_JOB": "1"}
    with tempfile.TemporaryDirectory() as folder:
        start, cpu_before, most = time.perf_counter(), cpu_seconds(), 0
        job = psutil.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
        while job.poll() is None:
            most = max(most, memory_of(job))
            time.sleep(0.5)
    if job.returncode:
        sys.exit(f"The job failed with status {job.returncode}.")
    show(f"{title}: time", time.perf_counter() - start, seconds, "s")
    show(f"{title}: CPU time", cpu_seconds() - cpu_before, unit="s")
    show(f"{title}: host memory", most / 1e9, gigabytes, "GB")
    return cpu_seconds() - cpu_before


if __name__ == "__main__":
    if "LARGE_MODEL_JOB" in os.environ:
        JOBS[sys.argv[1]][-1]()
    else:
        for job_name in sys.argv[1:] or ("7b", "70b", "405b", "ranks"):
            if job_name == "ranks":
                show("CPU time of eight ranks, relative to one", measure("eight") / measure("one"), 2.5)
            else:
                measure(job_name)
