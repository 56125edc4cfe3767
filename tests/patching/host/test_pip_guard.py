import os
import re
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from IPython.core.error import UsageError

from npu_notebook.journal import Journal
from npu_notebook.patching.host import pip_guard, shell
from tests.support.processes import run

STOPPED = [
    "pip uninstall -y torch torchvision",
    "cd /tmp && sudo -H pip3 uninstall -y torch_npu",
    "'/my env/bin/python' -m pip uninstall torch",
    '"/my env/bin/pip" -q uninstall torch',
    "bash -lc 'cd /tmp; pip uninstall torch'",
    "uv pip uninstall -r outer.txt",
    "# it's a script\ncd 'more'\npip uninstall -qr inner.txt",
    "uv pip sync outer.txt",
    "uv pip install --exact accelerate",
    "conda install -y pytorch==2.1.0",
    "mamba install pytorch::torchvision=0.16",
    f"conda install --prefix {sys.prefix} pytorch",
    f"conda run -p {sys.prefix} pip uninstall torch",
    "uv pip install -c outer.txt accelerate",
    "PIP_CONSTRAINT=outer.txt pip install accelerate",
    "pip uninstall -y $(echo plain) torch>/dev/null",
    "pip uninstall -y 2> /dev/null torch",
    "python -mpip uninstall -y torch",
    "pushd more; pip uninstall -r inner.txt",
]
HELD = [
    "pip install plain # npu: ignore\npip install -U torch",
    "conda install -n other pytorch\npip install -U torch",
    "conda install -n other pytorch",
    "pip install -U torch",
    "echo pip uninstall torch",
    "grep -rn 'pip uninstall torch' .",
    'git commit -m "Do not run: cd x; pip uninstall torch"',
    "pip uninstall -y torchvision",
    "pip uninstall -r missing.txt",
    "uv pip sync both.txt",
    "conda install -c pytorch faiss-cpu",
]
FREE = [
    "pip install -U torch # npu: ignore",
    "pip uninstall torch # npu: ignore",
    "docker run image pip uninstall torch",
    "pip install --target elsewhere torch",
    "pip download torch",
    "conda run -n other pip install torch==2.1.0",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("more").mkdir()
    Path("outer.txt").write_text("numpy\n-r more/inner.txt\n")
    Path("more/inner.txt").write_text("-r ../outer.txt\ntorch==2.0.1  # old\n")
    Path("both.txt").write_text("torch\ntorch_npu\n")
    for name in ("PIP_CONSTRAINT", "UV_CONSTRAINT"):
        monkeypatch.setenv(name, "")
    pip_guard.constrain(Journal())
    monkeypatch.setattr(pip_guard, "record", lambda *args, **kwargs: None)


@pytest.mark.parametrize("line", STOPPED)
def test_a_command_that_no_constraint_can_stop_is_not_run(line):
    with pytest.raises(UsageError, match="Not run"), pip_guard.guarded(line):
        pass


@pytest.mark.parametrize("line", HELD + FREE)
def test_other_lines_run_and_only_some_are_free_of_the_constraint(line):
    with pip_guard.guarded(line):
        assert bool(os.environ["PIP_CONSTRAINT"]) == (line in HELD)
    assert os.environ["PIP_CONSTRAINT"]


def write_wheel(name, version, requires=""):
    with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.parametrize(("wanted", "status"), [("needs_newer", 1), ("torch_npu", 1), ("needs_any", 0)])
def test_pip_itself_keeps_torch_also_against_a_dependency(wanted, status):
    write_wheel("torch", "99.0")
    write_wheel("torch_npu", "99.0")
    write_wheel("needs_newer", "1.0", "Requires-Dist: torch>=99\n")
    write_wheel("needs_any", "1.0", "Requires-Dist: torch\n")
    options = "--dry-run", "--no-index", "--find-links", ".", "--upgrade", "--upgrade-strategy=eager"
    done = run("-m", "pip", "install", *options, wanted, check=False)
    assert done.returncode == status
    assert not re.search("Would install.*99", done.stdout)


@pytest.mark.parametrize(("magic", "line"), [("bash", ""), ("sh", ""), ("script", "bash")])
def test_a_shell_cell_that_would_replace_torch_is_stopped(magic, line, monkeypatch):
    cells = {magic: lambda line, cell: "ran"}
    manager = SimpleNamespace(magics={"cell": cells})
    ipython = SimpleNamespace(system=print, getoutput=print, find_cell_magic=cells.get, magics_manager=manager)
    monkeypatch.setattr(shell, "running_shell", lambda: ipython)
    monkeypatch.setattr(shell, "state", SimpleNamespace(translating=True, backend=SimpleNamespace(emulated=False)))
    shell.install(Journal())
    assert cells[magic](line, "pip install tqdm\n") == "ran"
    with pytest.raises(UsageError, match="Not run"):
        cells[magic](line, "set -e\npip uninstall torch\n")
