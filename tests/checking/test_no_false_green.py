"""Programs that must not pass, and programs that must not be blamed."""

import pytest

from npu_notebook.patching.shapes_only.absent_ranks import _ONE_RANK
from tests.acceptance.conftest import project  # noqa: F401

ONLY_ON_THE_NPU = "(2 if hasattr(torch, 'npu') and torch.npu.is_available() else 1)"


@pytest.mark.parametrize(
    ("line", "is_special"),
    [
        ("if rank == world // 2:", True),
        ("if args.teacher == dist.get_rank():", True),
        ("if rank == args.teacher_rank:", True),
        ("if 0 < rank < 3:", True),
        ("size = sizes[rank]", True),
        ("if rank in (0, 2):", True),
        ("if rank == 0 or rank > 0 or rank >= 0:", False),
        ("if args.local_rank in [-1, 0] or local_rank != -1:", False),
        ("if dist.get_rank() == dist.get_world_size() - 1:", False),
        ("model = DDP(model, device_ids=[rank])", False),
    ],
)
def test_a_rank_between_the_ends_is_seen(line, is_special):
    assert bool(_ONE_RANK.search(line)) == is_special


@pytest.mark.slow
class TestWholePrograms:
    @pytest.fixture(autouse=True)
    def _project(self, project):  # noqa: F811
        self.project = project

    def test_a_checkpoint_that_was_really_written_excuses_no_difference(self):
        self.project.write(
            "t.py",
            f"""
            import os, torch
            torch.manual_seed(0)
            model = torch.nn.Linear(4, 4).cuda()
            if os.path.exists("ck/m.pt"):
                model.load_state_dict(torch.load("ck/m.pt"))
            (model(torch.ones(4).cuda()) * {ONLY_ON_THE_NPU}).sum().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()
            torch.save(model.state_dict(), "ck/m.pt")
            """,
        )
        assert self.project.check("--writable", "ck", "t.py")["verdict"] in ("blocked", "incomplete")

    def test_a_port_that_is_checked_again_gains_workarounds(self):
        self.project.write("t.py", "import torch\nx = torch.ones(3).cuda()\nprint(torch.fmax(x, x).sum().item())\n")
        self.project.check("--out", "../first", "t.py")
        with open(self.project.top / "first/t.py", "a") as file:
            file.write("print(torch.hypot(x, x).sum().item())\n")
        self.project.check("--out", "../second", "t.py", cwd="../first")
        used = (self.project.top / "second/npu_substitutes/workarounds/used.py").read_text()
        assert ("fmax" in used, "hypot" in used) == (True, True)

    def test_the_largest_batch_is_not_larger_than_the_data(self):
        self.project.write(
            "t.py",
            """
            import sys, torch
            model = torch.nn.Linear(8, 8).cuda()
            for batch in torch.utils.data.DataLoader(range(20), int(sys.argv[2]), drop_last=True):
                model(torch.ones(len(batch), 8).cuda()).sum().backward()
                torch.optim.SGD(model.parameters(), 0.1).step()
            """,
        )
        assert 16 <= self.project.check("--no-port", "--largest=--batch", "t.py", "--batch", "4")["largest"] <= 20

    def test_an_earlier_output_may_be_the_users_model(self):
        self.project.cells(
            "import torch, npu_notebook\ntorch.ones(2).cuda() + 1",
            "torch.nn.Linear(4, 4).cuda()",
            "model = _",
            "model(torch.ones(4).cuda()).sum().backward()\ntorch.optim.SGD(model.parameters(), 0.1).step()",
            "result = npu_notebook.check()\nassert result.steps == 1 or result.verdict == 'incomplete', result",
        )

    def test_a_cell_that_failed_in_the_projects_torch_code_is_missed(self):
        self.project.write("mine.py", "import torch\ndef main():\n    torch.ones(1).cuda()\n    raise ValueError\n")
        self.project.cells(
            "import torch, npu_notebook\ntorch.ones(2).cuda() + 1",
            "from mine import main\nmain()",
            "assert npu_notebook.check(port=False).verdict == 'incomplete'",
        )

    def test_a_model_that_a_lambda_uses_is_no_leftover(self):
        done = self.project.cells(
            "%npu_transfer on --memory 64MiB",
            "import torch\nmodel = torch.nn.Linear(3000, 3000, bias=False).cuda()",
            "forward = lambda: model.weight.detach() * 2",
            "%%npu_memory\ny = forward()",
            "pass",
        )
        assert ("GiB" in done.stdout or "MiB" in done.stdout, "del model" in done.stdout) == (True, False)
