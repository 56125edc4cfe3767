"""The numbers of the original and the port, against the reference's."""

import shutil
from pathlib import Path

import pytest

from npu_notebook import InputError, check
from npu_notebook.checking.result import CheckResult
from npu_notebook.diagnostics.results.matching import match

START = """
import importlib.util, time, torch
from torch import nn
model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 8)).cuda()
optimizer = torch.optim.Adam(model.parameters())
def train(change=lambda y: y, steps=3):
    for _ in range(steps):
        change(model(torch.randn(16, 8).cuda())).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""
FLASH = """
from flash_attn import flash_attn_func
qkv = nn.Linear(64, 192).cuda()
optimizer = torch.optim.AdamW(qkv.parameters())
scaler = torch.amp.GradScaler("cuda")
for dtype in [torch.float16] * 3 + [torch.bfloat16] * 30:
    with torch.autocast("cuda", dtype):
        loss = flash_attn_func(*qkv(torch.randn(2, 32, 64).cuda()).view(2, 32, 3, 4, 16).unbind(2), 0.1, causal=True).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    print(loss.item())
"""
SAMPLING = """
import transformers
config = transformers.GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=4)
gpt = transformers.GPT2LMHeadModel(config)
data = [{"input_ids": row, "labels": row, "attention_mask": (row > 3).long()} for row in torch.randint(64, (32, 8))]
options = transformers.TrainingArguments("out", max_steps=3, report_to=[], bf16=True)
transformers.Trainer(gpt, options, train_dataset=data).train()
print(gpt.eval().generate(torch.ones(1, 2, dtype=torch.long).cuda(), do_sample=True, max_new_tokens=9).tolist())
"""
ROUNDED = """
on_npu = importlib.util.find_spec("torch_npu")
train(lambda y: y / 3 * 3 if on_npu else y, 50)
print(model.eval()(torch.ones(2, 8).cuda()))
"""


def checked(project, code, **options):
    project.write("job.py", START + code)
    return check("job.py", **options)


def about_results(result):
    return " ".join(entry.what for entry in result.unchecked if entry.name == "results")


@pytest.mark.slow
@pytest.mark.parametrize("code", [FLASH, SAMPLING, ROUNDED], ids=["flash-attn", "transformers", "rounding"])
def test_no_false_alarm(project, code):
    result = checked(project, code)
    assert (result.results, about_results(result)) == ("same", ""), result.findings


@pytest.mark.parametrize(
    "test",
    [
        'y.device.type == "npu"',
        pytest.param('hasattr(torch, "npu")', marks=pytest.mark.slow),
        pytest.param('getattr(y, "is_npu", False)', marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_reference_finds_no_npu(project, test):
    result = checked(project, f"train(lambda y: y.log() if {test} else y)", port=False)
    assert (result.verdict, result.results) == ("blocked", "differ")
    assert "1 NaN" in result.findings[0].what


@pytest.mark.slow
def test_a_port_that_computes_something_else_is_blocked(project):
    result = checked(
        project, 'print((torch.ones(2).cuda() * (2 if getattr(torch, "aduc"[::-1]).is_available() else 3)).tolist())'
    )
    assert (result.results, result.port, result.findings[0].place.line) == ("differ", "differs", 10)
    assert "In the port" in result.findings[0].what
    assert "[3, 3], and should have the values [2, 2]" in result.findings[0].what


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("torch.manual_seed(int(time.time())); train()", "from the clock"),
        ("torch.manual_seed(time.time_ns()); train()", "not the same in two runs"),
        ("import torch_npu; train()", "written for the NPU"),
        ("train(lambda y: y / 0 * 0)", "Every loss is NaN"),
        ("torch.ones(1).cuda() + 1", "reads no value"),
    ],
    ids=["seconds", "nanoseconds", "ported", "NaN", "nothing"],
)
def test_what_cannot_be_compared_says_why(project, code, words):
    result = checked(project, code, port=False)
    assert (result.results, result.findings) == ("not compared", ())
    assert words in about_results(result)


@pytest.mark.slow
def test_a_time_that_is_read_from_the_device_is_left_out(project):
    result = checked(project, "train(); torch.tensor(time.time_ns() % 10**6).cuda().item()", port=False)
    assert (result.results, about_results(result)) == ("same", "These lines read other values in every run.")


def test_a_report_with_no_numbers_is_refused(project):
    project.write("old.json", CheckResult("job.py", (), (), "same", True, "").to_json())
    with pytest.raises(InputError, match="no numbers"):
        checked(project, "", against="old.json")


@pytest.mark.slow
def test_each_planted_fault_is_found_at_its_module(project):
    from tests.checking.planted_results import FAULTS

    shutil.copy(Path(__file__).with_name("planted_results.py"), "job.py")
    clean = check("job.py", ["clean"], port=False)
    faulty = check("job.py", ["faulty"], port=False, against=clean)
    named = {}
    for ours, theirs in zip(faulty.numbers, clean.numbers, strict=True):
        difference = match([ours], [theirs], on_chip=False).difference
        named[ours.owner.rpartition(", ")[2]] = difference.found.name if difference else ""
    assert {title: named[title] for title, (_, path, _) in FAULTS.items() if f".{path}" not in named[title]} == {}
    assert len(named) == 20
