"""Windows is imitated: our code sees its name, and lacks the modules and functions that it lacks."""

import pytest

from tests.support.processes import python

WINDOWS = """
import asyncio, concurrent.futures.process, multiprocessing.connection, os, signal, subprocess, sys, sysconfig, uuid
import IPython, IPython.core.interactiveshell, pandas, platformdirs, psutil, rich.cells
for name in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[name] = None
for name in ("register_at_fork", "fork", "getuid", "geteuid", "killpg", "sched_getaffinity", "uname", "O_TMPFILE"):
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL, signal.SIGPIPE, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM
shell = IPython.core.interactiveshell.InteractiveShell.instance()
sys.platform = "win32"
"""


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("scan .", 0, "1 automatic"),
        ("port a.py", 0, "+x.npu()"),
        ("explain 507015", 0, "Fix"),
        ("run a.py", 2, "WSL 2"),
        ("check a.py", 2, "WSL 2"),
        ("devices", 2, "WSL 2"),
        ("doctor", 2, "WSL 2"),
    ],
)
def test_a_command_works_or_says_that_it_needs_linux(tmp_path, command, status, words):
    (tmp_path / "a.py").write_text("x.cuda()\n")
    done = python(
        f"{WINDOWS}from npu_notebook.cli import main\nsys.exit(main({command.split()}))", cwd=tmp_path, check=False
    )
    assert words in done.stdout + done.stderr
    assert done.returncode == status


def test_the_extension_loads_and_the_transfer_says_that_it_needs_linux():
    cells = ["%load_ext npu_notebook", "%npu_transfer on", "%npu_check", "%npu_explain 507015"]
    done = python(f"{WINDOWS}for cell in {cells}: shell.run_cell(cell, store_history=True)")
    assert done.stderr.count("WSL 2") == 2
    assert "Fix:" in done.stdout


@pytest.mark.parametrize("command", ["--help", "scan .", "explain 507015", "devices"])
def test_a_quick_command_imports_nothing_heavy(tmp_path, command):
    (tmp_path / "a.py").write_text("x.cuda()\n")
    code = f"""
        import atexit, sys
        atexit.register(lambda: print(sorted({{"pandas", "numpy", "torch", "IPython"}} & set(sys.modules))))
        from npu_notebook.cli import main
        main({command.split()})
    """
    assert python(code, cwd=tmp_path).stdout.endswith("\n[]\n")
