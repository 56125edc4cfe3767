"""Checks hold under the tools that compile a program themselves."""

import runpy
from pathlib import Path

import pytest

from npu_notebook.handover import STARTUP_FOLDER
from npu_notebook.patching.device_checks.runners import RUNNERS
from tests.support.processes import run

PROGRAM = 'import torch\nprint("holds:", torch.ones(1).cuda().device.type == "cuda")\n'
TOOLS = {
    "coverage": "-m coverage run main.py",
    "pdb": "-m pdb -c continue -c quit main.py",
    "trace": "-m trace --count -C out main.py",
}


@pytest.mark.transfer
@pytest.mark.parametrize(
    "arguments", [TOOLS["coverage"], TOOLS["pdb"], pytest.param(TOOLS["trace"], marks=pytest.mark.slow)]
)
def test_a_check_holds_under_a_tool(arguments):
    Path("main.py").write_text(PROGRAM)
    assert "holds: True" in run(*arguments.split()).stdout


@pytest.mark.transfer
def test_pytest_runs_rewritten_tests_whatever_its_cache_holds(monkeypatch):
    import npu_notebook

    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    Path("test_it.py").write_text(
        "def check(a, b):\n    assert a == b\n"
        "def test():\n    import torch\n    check(torch.ones(1).cuda().device.type, 'cuda')\n"
    )
    Path("test_fixtures.py").write_text("def test(found, wanted):\n    assert found == wanted\n")
    Path("conftest.py").write_text(
        "import pytest\n"
        "@pytest.fixture\ndef found():\n    import torch\n    return torch.ones(1).cuda().device.type\n"
        "@pytest.fixture\ndef wanted():\n    return 'cuda'\n"
    )
    pytest_run = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    npu_notebook.disable()
    run(*pytest_run, "--collect-only")
    cached = {path: path.read_bytes() for path in Path("__pycache__").iterdir()}
    npu_notebook.enable()
    assert "2 passed" in run(*pytest_run).stdout
    assert cached != {}
    assert {path: path.read_bytes() for path in Path("__pycache__").iterdir()} == cached


def test_a_child_wakes_for_each_tool_that_is_hooked():
    tools = runpy.run_path(f"{STARTUP_FOLDER}/sitecustomize.py")["_TOOLS"]
    hooked = {name.partition(".")[0] for name in RUNNERS}
    assert set(tools) == hooked - {"IPython", "codeop", "runpy"}  # these never start before the user's own code
