"""Hooks the programs that compile the user's code themselves: IPython, runpy, pytest, profilers and debuggers.

Each gets a `compile` of its own as a global, which hides Python's. The builtin itself is never replaced.
"""

import ast
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from npu_notebook.calllog.cells import running_shell
from npu_notebook.calllog.sites import is_user_file
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.patching.device_checks.compiling import compile_user_code
from npu_notebook.patching.device_checks.modules import taught_by_imports
from npu_notebook.patching.device_checks.twins import prepare_call

_PYTEST = "_pytest.assertion.rewrite"


def install(journal: Journal) -> None:
    main = sys.modules["__main__"]
    for runner, replacements in RUNNERS.items():
        for name, function in replacements.items():
            when_imported(journal, runner, functools.partial(journal.set, name=name, value=function))
            if runner == _main_module():
                journal.set(main, name, function)
    when_imported(journal, _PYTEST, functools.partial(_bypass_pytests_cache, journal))
    when_imported(journal, "_pytest.python", functools.partial(_look_at_fixtures, journal))


def compile_file(
    source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False, optimize: int = -1, **more: Any
) -> Any:
    __tracebackhide__ = True
    if flags & ast.PyCF_ONLY_AST or more or not is_user_file(os.fsdecode(filename)):
        return compile(source, filename, mode, flags, True, optimize, **more)
    path = os.fsdecode(filename)
    imported = taught_by_imports(path, Path(path).read_bytes()) if os.path.isfile(path) else {}
    return compile_user_code(source, path, mode, flags, optimize, imported=imported).code


def _compile_cell(source: Any, filename: Any, mode: str, flags: int = 0, *args: Any, **kwargs: Any) -> Any:
    """IPython compiles a cell one statement at a time, so the variables of those before it already have values."""
    shell = running_shell()
    if shell is None or not isinstance(source, ast.AST) or flags & ast.PyCF_ONLY_AST or not is_user_file(filename):
        return compile(source, filename, mode, flags, *args, **kwargs)
    return compile_user_code(source, filename, mode, flags, namespace=shell.user_ns).code


def _compile_for_pdb(source: Any, filename: Any, mode: str) -> Any:
    """pdb starts a script by running the text `exec(compile(SOURCE, PATH, 'exec'))`."""
    if isinstance(source, str) and source.startswith("exec(compile("):
        match ast.parse(source).body:
            case [ast.Expr(ast.Call(args=[ast.Call(args=[ast.Constant(script), ast.Constant(path), _])]))]:
                return compile_file(script, path, "exec")
    return compile(source, filename, mode, dont_inherit=True)


def _compile_reloaded(source: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
    """IPython 9's autoreload compiles a changed function by itself, with no import."""
    if isinstance(source, ast.AST) and filename == "<string>":
        return compile_user_code(source, filename).code
    return compile_file(source, filename, *args, **kwargs)


def _exec_reloaded(source: Any, names: dict[str, Any], *more: Any) -> None:
    """It runs a new definition as text."""
    is_users = isinstance(source, str) and is_user_file(str(names.get("__file__")))
    exec(compile_user_code(source, "<string>").code if is_users else source, names, *more)


_FILES = {"compile": compile_file}
RUNNERS: dict[str, dict[str, Callable[..., Any]]] = {
    "codeop": {"compile": _compile_cell},
    "IPython.core.interactiveshell": _FILES,  # %run, as is the next in older versions
    "IPython.utils.py3compat": _FILES,
    "IPython.extensions.deduperreload.deduperreload": {"compile": _compile_reloaded, "exec": _exec_reloaded},
    "runpy": _FILES,
    "bdb": {"compile": _compile_for_pdb},
    "cProfile": _FILES,
    "profile": _FILES,
    "trace": _FILES,
    "coverage.execfile": _FILES,
    _PYTEST: _FILES,
}


def _main_module() -> str | None:
    """The module of `python -m`, whose globals are those of `__main__`."""
    arguments = sys.orig_argv
    return arguments[arguments.index("-m") + 1] if "-m" in arguments[:-1] else None


def _bypass_pytests_cache(journal: Journal, module: ModuleType) -> None:
    """pytest keeps its own bytecode in `__pycache__`, which must neither get rewritten code nor hide the source."""
    read, write = module._read_pyc, module._write_pyc

    def read_pyc(source: Path, *args: Any) -> Any:
        return None if is_user_file(str(source)) else read(source, *args)

    def write_pyc(state: Any, code: Any, *args: Any) -> Any:
        return False if is_user_file(code.co_filename) else write(state, code, *args)

    journal.set(module, "_read_pyc", read_pyc)
    journal.set(module, "_write_pyc", write_pyc)


def _look_at_fixtures(journal: Journal, module: ModuleType) -> None:
    """A test is a helper that pytest may hand a device to."""
    setup = module.Function.setup

    def setup_and_look(self: Any) -> None:
        __tracebackhide__ = True
        setup(self)
        prepare_call(self.obj, self.funcargs)

    journal.set(module.Function, "setup", setup_and_look)
