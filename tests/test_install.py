"""`make install`, and the pip line for a notebook, in environments like Huawei's images."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.distributions import install

ROOT = Path(__file__).parents[1]
NUMPY = "1.24.0" if sys.version_info < (3, 12) else "1.26.0"  # each Python's oldest
MAIN_JOB = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext npu_notebook\\n%npu_transfer on\\nimport torch, npu_notebook").raise_error()
shell.run_cell("print(torch.ones(1).cuda().device, npu_notebook.calls().api[0], npu_notebook.__file__)").raise_error()
"""


class Environment:
    def __init__(self, folder):
        self.clone, self.python = folder / "clone", folder / "venv/bin/python"
        for name in ("npu_notebook", "tools"):
            shutil.copytree(ROOT / name, self.clone / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", "Makefile"):
            shutil.copy(ROOT / name, self.clone)
        venv.create(folder / "venv")
        self.site = Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))

    def run(self, *command, **variables):
        variables = {**os.environ, "PYTHONPATH": "", **variables}
        return subprocess.run(command, cwd=self.site, env=variables, capture_output=True, text=True)

    def add(self, *packages):
        done = self.run(
            sys.executable, "-m", "pip", "--python", self.python, "install", "--no-compile", "pip", *packages
        )
        assert done.returncode == 0, done.stderr

    def versions(self):
        listed = json.loads(self.run(self.python, "-m", "pip", "list", "--format=json").stdout)
        return {(each["name"], each["version"]) for each in listed}

    def make_install(self, **variables):
        return self.run("make", "-C", self.clone, "install", f"PYTHON={self.python}", **variables)

    def notebook_line(self):
        [line] = re.findall(r"^!(.*pip install.*)", (ROOT / "docs/getting-started.md").read_text(), re.M)
        line = line.replace("{sys.executable}", str(self.python)).replace("/path/to/clone", str(self.clone))
        return self.run("sh", "-c", line)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("way", [Environment.make_install, Environment.notebook_line], ids=["make", "notebook"])
def test_installing_changes_no_version_and_the_main_job_then_runs(way, environment):
    import torch

    environment.add(f"numpy=={NUMPY}", f"torch=={torch.__version__.partition('+')[0]}")
    before = environment.versions()
    done = way(environment)
    assert done.returncode == 0, done.stderr
    assert before - environment.versions() == set()
    job = environment.run(environment.python, "-c", MAIN_JOB)
    assert f"npu:0 torch.Tensor.cuda {environment.site}" in job.stdout, job.stderr


@pytest.mark.slow
def test_a_conflict_is_named_and_nothing_is_installed(environment):
    environment.add("pathspec==0.11.2")
    install(environment.site, "torch", "2.7.1")
    before = environment.versions()
    done = environment.make_install()
    assert done.returncode != 0
    assert "pathspec==0.11.2" in done.stdout + done.stderr
    assert environment.versions() == before


def test_with_cann_and_no_torch_it_stops_and_names_the_pairs(environment):
    done = environment.make_install(ASCEND_HOME_PATH="/opt/cann")
    assert done.returncode != 0
    assert re.search(r"CANN 8\.1\.RC1: pip install torch==2\.5\.1 .* torch-npu==2\.5\.1", done.stderr)


def test_the_docs_show_no_pip_line_that_installs_the_project_without_holding_the_rest():
    text = "".join(page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    lines = re.findall(r"""pip install [^\n`]*?(?:(?<= )"?\.(?![\w/])|npu[-_]notebook|/clone)[^\n`]*""", text)
    assert len(lines) >= 2
    assert [line for line in lines if " -c " not in line and "--no-deps" not in line] == []
