"""Installs triton-ascend into our cache, and talks to it. It takes the name `triton`, so it has its own process."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from npu_notebook.cache import cache_folder
from npu_notebook.errors import InputError
from npu_notebook.handover import clean_environment

VERSION = "3.6.0.post4"
NAME = f"triton-ascend {VERSION}"
_SERVER = Path(__file__).with_name("serving.py")


def folder() -> Path:
    return cache_folder() / f"triton-ascend-{VERSION}-{sys.implementation.cache_tag}-{platform.machine()}"


def install() -> Path:
    """The folder is there only once it is whole."""
    if folder().exists():
        return folder()
    with tempfile.TemporaryDirectory(dir=cache_folder()) as draft:
        target = Path(draft, "packages")
        options = ["--no-deps", "--only-binary=:all:", "--no-compile", "--target", str(target)]
        command = [sys.executable, "-m", "pip", "install", *options, f"triton-ascend=={VERSION}", "pybind11"]
        done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"pip could not install {NAME}, which needs 1.6 GB of free space:\n{done.stderr[-1000:]}")
        # The compiler reads CANN's version, and nothing else of it.
        (info := target / f"no-cann/{platform.machine()}-linux/ascend_toolkit_install.info").parent.mkdir(parents=True)
        info.write_text("version=8.5.0\n")
        target.rename(folder())
    return folder()


class Compiler:
    """Its process ends with this one."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._process: subprocess.Popen[str] | None = None

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """See `serving.py`."""
        if self._process is None:
            self._process = self._start()
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        self._process = None
        return {"kind": "unknown", "text": "The compiler crashed, or took too long."}

    def _start(self) -> "subprocess.Popen[str]":
        work = tempfile.mkdtemp(dir=self._scratch)
        variables = {
            "PYTHONPATH": str(folder()),
            "ASCEND_HOME_PATH": str(folder() / "no-cann"),
            "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
            **dict.fromkeys(("TRITON_CACHE_DIR", "TMPDIR"), work),
        }
        inherited = {name: value for name, value in clean_environment(os.environ).items() if "TRITON" not in name}
        return subprocess.Popen(
            [sys.executable, "-c", _SERVER.read_text(encoding="utf-8")],
            cwd=work,
            env=inherited | variables,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
