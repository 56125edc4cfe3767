"""Compiles the emulator's C++ against the installed torch, once, into a cache that only this user can write."""

import contextlib
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from npu_notebook.cache import CACHE_VARIABLE, cache_folder
from npu_notebook.errors import BackendError
from npu_notebook.handover import clean_environment
from npu_notebook.processes import end_group
from npu_notebook.progress import show_progress

INSTALL_COMPILER = (
    "Install g++ 10 or later (`sudo apt install g++`, `sudo dnf install gcc-c++` or "
    "`conda install -c conda-forge cxx-compiler`), or name a compiler in CXX."
)
_SHOWN_LINES = 20


class BuildError(BackendError):
    """There is no compiler, or it failed."""


def compiler_command() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or [next(filter(shutil.which, ("g++", "clang++", "c++")), "g++")]


def library(name: str, folder: Path) -> Path:
    """The shared library of a folder's sources. It appears whole or not at all, and a damaged one is rebuilt."""
    flags = _flags()
    stem = f"{name}-{_fingerprint(folder, flags)}"
    cache = _cache()
    if found := _intact(cache, stem):
        return found
    from filelock import FileLock

    try:
        with FileLock(cache / f"{stem}.lock"):
            if found := _intact(cache, stem):  # another process built it while this one waited
                return found
            for leftover in cache.glob(f"{stem}.*.tmp"):  # of a build that was killed
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=f"{stem}.", suffix=".tmp", dir=cache) as scratch:
                draft = _compile(name, folder, flags, Path(scratch))
                return draft.replace(cache / f"{stem}-{_checksum(draft)}.so")
    except OSError as error:
        raise BuildError(
            f"The emulator could not be built in {cache}: {error}. Set {CACHE_VARIABLE} to a folder that you can "
            "write to."
        ) from error


def is_built(name: str, folder: Path) -> bool:
    return _intact(_cache(), f"{name}-{_fingerprint(folder, _flags())}") is not None


def _cache() -> Path:
    try:
        return cache_folder()
    except OSError as error:
        raise BuildError(
            f"The emulator has no cache: {error}. Set {CACHE_VARIABLE} to a folder that you can write to."
        ) from error


def _flags() -> list[str]:
    import torch

    return [
        *("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-w"),
        f"-DTORCH_MINOR={torch.__version__.split('.')[1]}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *shlex.split(os.environ.get("NPU_NOTEBOOK_CXXFLAGS", "")),
    ]


def _fingerprint(folder: Path, flags: list[str]) -> str:
    import torch

    build = (torch.__version__, torch.version.git_version, torch.version.cuda, sys.platform, os.uname().machine)
    digest = hashlib.sha256(repr((build, flags)).encode())
    for source in sorted([*folder.glob("*.cpp"), *folder.glob("*.h")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _intact(cache: Path, stem: str) -> Path | None:
    """Loading a damaged library would crash the kernel, so its name holds its checksum."""
    for path in cache.glob(f"{stem}-*.so"):
        with contextlib.suppress(OSError):
            if path.stem == f"{stem}-{_checksum(path)}":
                return path
            path.unlink()
    return None


def _compile(name: str, folder: Path, flags: list[str], scratch: Path) -> Path:
    import torch

    compiler = compiler_command()
    if not shutil.which(compiler[0]):
        raise BuildError(f"The emulator needs a C++ compiler, and {compiler[0]} was not found. {INSTALL_COMPILER}")
    homes = (torch.__path__[0], sys.prefix)  # conda keeps torch's headers and libraries under the prefix
    objects = {source: str(scratch / f"{source.stem}.o") for source in sorted(folder.glob("*.cpp"))}
    includes, paths = [f"-I{home}/include" for home in homes], [f"-L{home}/lib" for home in homes]
    includes.append(f"-fmacro-prefix-map={folder}=npu_notebook/{name}")  # warnings name their source file
    draft = scratch / "library.so"
    message = f"Compiling the emulator's {name} for torch {torch.__version__} (once, about half a minute)"
    with show_progress(message, in_notebook="ipykernel" in sys.modules) as progress:
        tick = progress.update
        _run([[*compiler, *flags, *includes, "-c", str(cpp), "-o", to] for cpp, to in objects.items()], scratch, tick)
        link = [*compiler, *flags, "-shared", *objects.values(), *paths, "-lc10", "-ltorch_cpu", "-o", str(draft)]
        _run([link if "-g" in flags else [*link, "-s"]], scratch, tick)
    return draft


def _run(commands: list[list[str]], scratch: Path, tick: Callable[[], None]) -> None:
    """Run the commands side by side. An interrupt ends them, and the compiler's own children."""
    environment = {**clean_environment(), "TMPDIR": str(scratch)}
    processes: list[subprocess.Popen[bytes]] = []
    with tempfile.TemporaryFile(dir=scratch) as output:
        try:
            for command in commands:
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                processes.append(subprocess.Popen(command, env=environment, start_new_session=True, **streams))  # type: ignore[call-overload]
            while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
                time.sleep(0.05)
                tick()
        finally:
            for process in processes:
                if process.poll() is None:
                    end_group(process)
        if any(statuses):
            output.seek(0)
            lines = output.read(1 << 20).decode(errors="replace").splitlines()
            first = max(next((index for index, line in enumerate(lines) if "error" in line), 0) - 2, 0)
            said = "\n".join(line[:300] for line in lines[first : first + _SHOWN_LINES]) or "(nothing)"
            raise BuildError(
                f"The emulator could not be compiled. {commands[0][0]} said:\n{said}\n{INSTALL_COMPILER} Without a "
                "compiler, use --backend cpu, which records the calls but keeps tensors on the CPU."
            )
