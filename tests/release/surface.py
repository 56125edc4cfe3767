"""Lists what programs can rely on, one fact a line: names, parameters, magics, flags and columns.

`surface-0.1.txt` is what this printed for release 0.1 (commit 1720205), whose facts must hold in every later one.
Run it in an empty folder, with the release first on PYTHONPATH.
"""

import dataclasses
import inspect
from pathlib import Path

import torch
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import npu_notebook
from npu_notebook import cli


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name}: parameter {parameter.name}"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}: parameter {parameter.name} at position {position}"
        if parameter.default is not parameter.empty:
            yield f"{name}: parameter {parameter.name} is optional"


def attributes(name, value):
    kind = value if isinstance(value, type) else type(value)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for each in {*dir(value), *fields} - {*dir(BaseException)}:
        if not each.startswith("_"):
            yield f"{name}: attribute {each}"
    for base in kind.__mro__[1:-1]:
        yield f"{name}: derives from {base.__name__}"


def flags(name, parser):
    yield name
    for action in parser._actions:
        for flag in action.option_strings or [action.dest]:
            yield f"{name} {flag}"
            yield from (f"{name} {flag} {choice}" for choice in action.choices or ())


def names():
    for name in npu_notebook.__all__:
        value = getattr(npu_notebook, name)
        yield name
        yield from attributes(name, value) if isinstance(value, type) else parameters(name, value)


def magics(shell):
    for kind, prefix in (("line", "%"), ("cell", "%%")):
        for name, magic in shell.magics_manager.magics[kind].items():
            if name.startswith("npu_"):
                yield from flags(prefix + name, magic.parser) if hasattr(magic, "parser") else [prefix + name]


def commands():
    for name, parser in cli._parser([])._subparsers._group_actions[0].choices.items():
        yield from flags(f"npu-notebook {name}", parser)


def results():
    Path("train.py").write_text("import torch\ntorch.ones(1).cuda()\n")
    module, x = torch.nn.Linear(1, 1).cuda(), torch.ones(1, device="cuda")
    with npu_notebook.profile() as profile:
        module(x).item()
    with npu_notebook.compare() as comparison:
        module(x)
    frames = {
        "calls": npu_notebook.calls(),
        "devices": npu_notebook.devices(),
        "tensors": npu_notebook.tensors({"x": x}),
        "doctor": npu_notebook.doctor(),
        "explain": npu_notebook.explain("error code is 507015"),
        "profile": profile.frame,
        "compare": comparison.frame,
        "compare_reference": npu_notebook.compare_reference(module, npu_notebook.save_reference(module, x, "a.pt")),
        "scan": npu_notebook.scan("train.py"),
        "port": npu_notebook.port("train.py").frame,
    }
    for name, frame in frames.items():
        yield from (f"{name}: column {column}" for column in frame)
    yield from attributes("profile()", profile)
    yield from attributes("compare()", comparison)


def surface():
    shell = InteractiveShell.instance()
    with capture_output():
        shell.run_cell("%load_ext npu_notebook\n%npu_transfer on --backend emulator").raise_error()
    return {*names(), *magics(shell), *commands(), *results()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
