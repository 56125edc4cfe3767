"""Runs the tests that can differ by version, in one environment for each end of the supported range.

Each argument is NAME=PYTHON, to make that environment under build/, or NAME=FOLDER, to reuse one. A reused environment
is changed: its packages are set to the versions under test. `aarch64=VERSION` runs that wheel of torch_npu.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from npu_notebook.catalog.versions import CPU_INDEX, OLDEST_TORCH, OLDEST_TORCH_FOR_EMULATOR
from tools import aarch64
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


CANN_FOR = {"2.5.1": "8.1.RC1", "2.7.1": "8.3.RC1", "2.9.0": "8.5.0"}
"""For each aarch64 wheel of torch_npu, the CANN that the stand-in then claims to be."""
_ON_AARCH64 = ("tests/backends/ascend/test_older_versions.py", "tests/conformance/idioms.cases")
_EMULATED_ON_AARCH64 = "2.9.0"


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
        status = _on_aarch64(given) if name == "aarch64" else _in_an_environment(name, given)
        results.append((f"{name} {given}", status, _cpu_seconds() - start))
    for name, status, seconds in results:
        print(f"{name}: {'FAILED' if status else 'passed'}, {seconds:.0f} s of CPU time")
    return int(any(status for _, status, _ in results))


def _in_an_environment(name: str, given: str) -> int:
    python, wanted = prepare(name, given), ENVIRONMENTS[name]
    return _run(python, {}, "pytest", "-q", *wanted.options, *(f"tests/{path}" for path in wanted.tests.split()))


def _on_aarch64(version: str) -> int:
    python, variables = aarch64.prepare(version)
    stand_in = ["tests.cann_stand_in", "--cann", CANN_FOR[version], str(python), "-m"]
    status = _run(python, variables, *stand_in, "pytest", "-q", "--backend", "ascend", *_ON_AARCH64)
    if version == _EMULATED_ON_AARCH64:
        status |= _run(python, variables, "pytest", "-q", "tests/backends/emulator/test_device.py")
    return status


def _run(python: Path, variables: dict[str, str], *module: str) -> int:
    variables = {**os.environ, **variables, "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run([python, "-m", *module], cwd=ROOT, env=variables).returncode


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


if __name__ == "__main__":
    sys.exit(main())
