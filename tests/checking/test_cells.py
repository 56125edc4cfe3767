"""`%npu_check` with no path, as a notebook is edited and run again."""

import pytest

from tests.acceptance.conftest import Project
from tests.acceptance.test_notebooks import SLOW, TRAIN, verdict_is

pytestmark = pytest.mark.slow
CLEAN = TRAIN.format(3, "pass")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_failed_cell_with_device_code_leaves_no_verdict_until_it_is_mended(project):
    project.cells(
        CLEAN,
        "1 / 0",
        ("a", "model(typo)"),
        ("check", verdict_is("incomplete")),
        ("a", "model.eval()"),
        ("check", verdict_is("ready")),
    )


def test_a_variable_that_only_the_kernel_has_is_no_blocker(project):
    project.cells(("a", "size = 2"), ("a", "other = 2"), CLEAN, "torch.ones(size).cuda()", verdict_is("incomplete"))


def test_two_of_our_cell_magics_and_their_result(project):
    ranks = "%%npu_memory\n%%npu_distributed --nproc 1\ntorch.ones(4, device='cuda').sum().item()"
    project.cells(
        CLEAN,
        ranks,
        "_.frame",
        verdict_is("ready") + "\nassert 'lines' not in [each.name for each in result.unchecked]",
    )


def test_the_port_imports_torch_npu_first_also_after_the_first_cell_ran_again(project):
    first = ("first", "import torch\nx = torch.ones(2).cuda()")
    project.cells(first, "x.cuda() + 1", first, verdict_is("ready") + "\nassert result.port == 'same'")


def test_a_second_check_says_what_was_fixed_and_writes_its_port_again(project):
    done = project.cells(
        ("train", TRAIN.format(3, SLOW)),
        ("check", "%npu_check --out ported"),
        ("train", CLEAN),
        ("check", "%npu_check --out ported"),
        "assert 'eigh' not in open('ported/ported.ipynb').read()",
    )
    assert f"Since the last check: 1 fixed, 0 new.\n  Fixed: {SLOW}" in done.stdout


def test_stop_gives_one_line(project):
    done = project.cells(
        "import time\ntime.sleep(__import__('os').path.exists('wait') * 600)\nopen('wait', 'w')",
        ("interrupted", "%npu_check"),
        "pass",
    )
    assert "The check was stopped" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr
