"""Runs the tests that can differ by version, in one environment for each end of the supported range.

Each argument is NAME=PYTHON, to make that environment under build/, or NAME=FOLDER, to reuse one. A reused environment
is changed: its packages are set to the versions under test.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from npu_notebook.catalog.versions import CPU_INDEX, OLDEST_TORCH, OLDEST_TORCH_FOR_EMULATOR
from tools.dependencies import bounded

ROOT = Path(__file__).parents[1]


def lower_bounds() -> list[str]:
    """Each dependency at the lowest version that pyproject.toml allows, and the numpy of Huawei's CANN 8 images."""
    return ["numpy==1.24.*", *(line.replace(">=", "==", 1) for line in bounded())]


@dataclass(frozen=True)
class Environment:
    torch: str
    cpu_build: bool
    packages: list[str]
    tests: str
    """Paths inside tests/."""
    options: tuple[str, ...] = ()
    extras: str = ""


_DEPEND_ON_TORCH = """backends/emulator/test_device.py backends/test_limits.py conformance/idioms.cases
    conformance/arguments_checks_and_runtime.cases
    diagnostics/compare diagnostics/test_profile.py patching/device_checks patching/engine"""
_DEPEND_ON_OTHER_PACKAGES = """calllog launch/test_distributed.py porting/files porting/test_logged_calls.py
    porting/test_scanning.py test_switch.py ui"""
_TEST_TOOLS = "coverage dill expecttest hypothesis ipykernel nbclient numba playwright pytest transformers".split()
ENVIRONMENTS = {
    "oldest": Environment(OLDEST_TORCH, True, [*lower_bounds(), "pytest"], "test_old_torch.py", ("--backend", "cpu")),
    "lower-bounds": Environment(
        OLDEST_TORCH_FOR_EMULATOR,
        True,
        lower_bounds() + _TEST_TOOLS,
        f"{_DEPEND_ON_TORCH} {_DEPEND_ON_OTHER_PACKAGES}",
    ),
    "newest": Environment("2.14.1", False, ["torchvision==0.29.1"], _DEPEND_ON_TORCH, extras="[test]"),
}


def prepare(name: str, given: str) -> Path:
    """The environment's Python."""
    wanted = ENVIRONMENTS[name]
    folder = Path(given).absolute()
    if not (folder / "bin/python").exists():
        if shutil.which(given) is None:
            sys.exit(
                f"{given} is neither a Python nor an environment. Give one as {name.upper().replace('-', '_')}=..."
            )
        folder = ROOT / "build" / f"venv-{name}"
        subprocess.run([given, "-m", "venv", folder], check=True)
    python = folder / "bin/python"
    install, torch = [python, "-m", "pip", "install", "--quiet", "--no-compile"], f"torch=={wanted.torch}"
    if wanted.cpu_build:  # where this index does not answer, the CUDA build serves as well
        quickly = ["--no-deps", "--retries", "0", "--timeout", "10"]
        subprocess.run([*install, *quickly, "--index-url", CPU_INDEX, torch], stderr=subprocess.DEVNULL, check=False)
    subprocess.run([*install, torch, *wanted.packages, "--editable", f"{ROOT}{wanted.extras}"], check=True)
    return python


def main() -> int:
    results = []
    for name, _, given in (argument.partition("=") for argument in sys.argv[1:]):
        start = _cpu_seconds()
        python = prepare(name, given)
        wanted = ENVIRONMENTS[name]
        pytest = [python, "-m", "pytest", "-q", *wanted.options, *(f"tests/{path}" for path in wanted.tests.split())]
        variables = {**os.environ, "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(pytest, cwd=ROOT, env=variables)
        results.append((name, done.returncode, _cpu_seconds() - start))
    for name, status, seconds in results:
        print(f"{name}: {'FAILED' if status else 'passed'}, {seconds:.0f} s of CPU time")
    return int(any(status for _, status, _ in results))


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


if __name__ == "__main__":
    sys.exit(main())
