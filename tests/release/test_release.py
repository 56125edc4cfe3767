"""What release 0.1 offered still exists, and what it saved still opens. The files here were written by it."""

import json
from pathlib import Path

import pytest
import torch

import npu_notebook
from npu_notebook import CheckResult
from npu_notebook.calllog.report import load_report
from npu_notebook.diagnostics.compare.result import Comparison
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.diagnostics.profile.result import Profile
from tests.release.surface import surface

HERE = Path(__file__).parent


@pytest.mark.isolated
def test_every_name_parameter_magic_flag_and_column_still_exists():
    released = (HERE / "surface-0.1.txt").read_text().splitlines()
    assert sorted(set(released) - surface()) == []


@pytest.mark.parametrize(
    ("kind", "result"),
    [("profile", Profile), ("compare", Comparison), ("memory", MemoryResult), ("check", CheckResult)],
)
def test_a_version_1_report_opens_whole(kind, result):
    def without_new_fields(now, then):
        if isinstance(then, dict):
            return {name: without_new_fields(now[name], value) for name, value in then.items()}
        return list(map(without_new_fields, now, then)) if isinstance(then, list) else now

    text = (HERE / f"{kind}_v1.json").read_text()
    again = json.loads(result.from_json(text).to_json())
    assert list(again)[:4] == ["version", "kind", "npu_notebook", "emulated"]
    assert again["kind"] == kind
    assert without_new_fields(again, json.loads(text)) == json.loads(text)


def test_a_report_of_another_kind_is_named():
    with pytest.raises(npu_notebook.InputError, match="it is a profile report"):
        MemoryResult.from_json(Profile().to_json())


def test_a_version_1_call_report_opens_whole():
    report = load_report(HERE / "report_v1.json")
    assert report.emulated
    assert [(call.api, call.after, call.count) for call in report.calls] == [("torch.ones", "npu:0", 2)]


@pytest.mark.transfer
@pytest.mark.parametrize(("weight", "verdict"), [(0.5, "pass"), (0.75, "fail")])
def test_a_version_1_reference_opens_and_still_judges(weight, verdict):
    module = torch.nn.Sequential(torch.nn.Linear(3, 2, bias=False), torch.nn.Tanh()).cuda()
    torch.nn.init.constant_(module[0].weight, weight)
    frame = npu_notebook.compare_reference(module, HERE / "reference_v1.pt")
    assert frame["verdict"].tolist() == [verdict] * 3
