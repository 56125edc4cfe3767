"""`run --profile` and `run --compare`."""

import json
import os

import pytest

import npu_notebook
from tests.support.notebook import with_transfer
from tests.support.processes import command

RANKS = """
import torch

def work(rank):
    torch.ones(2, device=f"cuda:{rank}").logcumsumexp(0)

if __name__ == "__main__":
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""


def rows_of(flag, code, folder):
    (folder / "job.py").write_text(code)
    command("run", "--devices", "2", flag, "r.json", "job.py", cwd=folder, check=False)
    report = json.loads((folder / "r.json").read_text())
    assert report["version"] == 1
    return report["rows"]


def test_the_profile_has_each_ranks_rows(tmp_path):
    rows = [row for row in rows_of("--profile", RANKS, tmp_path) if row["placement"] == "cpu_fallback"]
    assert sorted((row["rank"], row["line"], row["count"]) for row in rows) == [(0, 5, 1), (1, 5, 1)]


def test_the_comparison_survives_a_crash(tmp_path):
    code = "import torch\ntorch.full((2,), 300.0, device='cuda').half() ** 2\n1 / 0"
    worst = rows_of("--compare", code, tmp_path)[0]
    assert (worst["verdict"], worst["line"]) == ("fail", 2)


@pytest.mark.parametrize("flags", [("--profile", "p.json", "--compare", "c.json"), ("--profile", "p.txt")], ids=str)
def test_bad_usage_is_refused(flags, tmp_path):
    assert command("run", *flags, "-m", "this", cwd=tmp_path, check=False).returncode == 2


def test_under_torchrun_each_report_merges_its_ranks(tmp_path):
    (tmp_path / "job.py").write_text("import torch\nx = torch.ones(2, 8).cuda()\ntorch.nn.functional.huber_loss(*x)")
    for rank in "01":
        options = "--profile", "p.json", "--memory-report", "m.json", "--report", "c.json"
        command("run", *options, "job.py", cwd=tmp_path, env={**os.environ, "RANK": rank, "WORLD_SIZE": "2"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.json", "job.py", "m.json", "p.json"]
    for name, rows in (("p", "rows"), ("p", "advice"), ("m", "usages"), ("c", "calls")):
        assert {row["rank"] for row in json.loads((tmp_path / f"{name}.json").read_text())[rows]} == {0, 1}


@pytest.mark.isolated
@pytest.mark.slow
def test_a_statement_under_a_cell_magic_has_one_line_in_every_table():
    notebook = with_transfer()
    profile = notebook.run("%%npu_profile\n\nx = torch.ones(2, 2)\nfor _ in 'ab': torch.linalg.eigh(x.cuda())")
    lines = [profile.frame.line[0], npu_notebook.calls().line[0], npu_notebook.scan().line.max()]
    assert [*lines, npu_notebook.check(port=False).frame.line[0]] == [4] * 4
