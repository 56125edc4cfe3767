"""Installs this clone into the Python that runs this file, and holds every installed package at its version.

It needs only the standard library and pip, since nothing else is installed yet.
"""

import argparse
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[0] = str(ROOT)

from npu_notebook.catalog import versions  # noqa: E402

PIP = (sys.executable, "-m", "pip")
CONFLICT = """
npu_notebook was not installed. pip's message is above.
In a conflict, the line "The user requested (constraint) NAME==VERSION" names a package that is installed here and does
not fit. Change that package yourself, or leave this environment as it is and install into a new one on top of it:
    {python} -m venv --system-site-packages DIR && DIR/bin/pip install --no-deps --upgrade NAME
    make install PYTHON=DIR/bin/python"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--extras", default="", help="such as lab")
    parser.add_argument("--torch", help="the version to install where there is no torch and no CANN")
    parser.add_argument("--editable", action="store_true")
    parser.add_argument("--also", nargs="+", default=[], metavar="PACKAGE", help="more packages to install")
    args = parser.parse_args()
    held = installed()
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "held.txt")
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in held.items()))
        install = [*PIP, "install", "--constraint", str(constraints)]
        wanted = [f"{ROOT}[{args.extras}]" if args.extras else str(ROOT)]
        if args.editable:
            wanted.insert(0, "--editable")
        if "torch" not in held:
            wanted.append(get_torch(args.torch, install))
        elif "ascend" in args.extras.split(",") and "torch-npu" not in held:
            # Otherwise pip downloads every newer torch_npu, only to learn that it needs another torch.
            wanted.append(f"torch-npu=={versions.release(held['torch'])}.*")
        if subprocess.run([*install, *wanted, *args.also], check=False).returncode:
            print(CONFLICT.format(python=sys.executable), file=sys.stderr)
            return 1
    print(f"Installed. {len(held)} packages were kept at their versions. Next, run: npu-notebook doctor")
    return 0


def installed() -> dict[str, str]:
    """Where a package is on the path twice, the first is the one that Python imports."""
    found: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        name = re.sub(r"[-_.]+", "-", distribution.metadata.get("Name", "")).lower()
        version = distribution.metadata.get("Version", "")
        if name not in ("", "npu-notebook") and _is_version(version):
            found.setdefault(name, version)
    return found


def _is_version(text: str) -> bool:
    """pip refuses a whole file of constraints for one version, such as Debian's `1.1build1`, that breaks PEP 440."""
    return bool(re.fullmatch(r"(\d+!)?\d+(\.\d+)*([-_.]?(a|b|c|rc|alpha|beta|post|dev)[-_.]?\d*)*(\+[\w.-]+)?", text))


def get_torch(version: str | None, install: list[str]) -> str:
    """Left to itself, pip takes the newest torch, as a CUDA build of several GB that torch_npu refuses."""
    if os.environ.get("ASCEND_HOME_PATH") or os.path.isdir("/usr/local/Ascend"):
        pairs = [versions.supported_pair(cann) for cann in versions.TORCH_NPU_FOR_CANN]
        lines = dict.fromkeys(f"CANN {cann}: {versions.install_pair(torch_npu)}" for cann, torch_npu in pairs)
        sys.exit("\n".join(["This Python has no torch. Install the pair for your CANN, then try again.", *lines]))
    if version is None:
        sys.exit(f"This Python has no torch. Run `{versions.install_cpu_torch()}`, then try again.")
    wanted = f"torch=={version}"
    cpu_build = [*install, "--no-deps", "--retries", "0", "--timeout", "10", "--index-url", versions.CPU_INDEX, wanted]
    if subprocess.run(cpu_build, check=False, stderr=subprocess.DEVNULL).returncode:
        print(f"{versions.CPU_INDEX} did not answer, so {wanted} comes from pip's usual index.", flush=True)
    return wanted


if __name__ == "__main__":
    sys.exit(main())
