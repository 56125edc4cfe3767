"""What holds of every stand-in that the rule table makes. Each test lists the rules of which it does not."""

import copy
import importlib
import inspect
import pickle
import pkgutil
import sys
import types
import typing
import warnings

import cloudpickle
import pytest
import torch

import npu_notebook
from npu_notebook.catalog.rules import Rule
from npu_notebook.journal import Journal
from npu_notebook.patching.engine import install, stand_ins
from npu_notebook.patching.engine.wrapper_identity import without_binding

pytestmark = [pytest.mark.isolated, pytest.mark.both_backends]
LOADED_LATE = "cuda.gds cuda.nccl distributed.fsdp nn.attention.flex_attention utils.cpp_extension".split()


def switch_on(backend):
    npu_notebook.enable(backend)
    for name in LOADED_LATE:
        importlib.import_module(f"torch.{name}")


def failing(holds):
    """A rule fails if `holds(original, stand_in)` is false or raises."""
    made, found = stand_ins._made, {}
    assert len(made) > 300
    for key, pair in made.items():
        try:
            problem = None if holds(*pair) else "false"
        except Exception as error:
            problem = repr(error)
        if problem:
            found[key if isinstance(key, str) else key[0]] = problem
    return found


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        return type(error)


def binds(value):
    holder = type("Holder", (), {"value": value})
    return outcome(lambda: holder().value is value) is not True


def is_legacy_type(original):
    """Its name is the whole dotted one, from which torch reads the device."""
    return isinstance(original, type) and original.__name__.endswith(("Tensor", "Storage"))


def survives(module):
    def holds(original, stand_in):
        if getattr(original, "__name__", "") == "__new__" or inspect.ismethod(found_by_name(stand_in)):
            return True  # no program holds the function inside a constructor or a class method
        # The C++ classes of older torch give a method with its binding.
        return without_binding(pickle.loads(module.dumps(stand_in))) is stand_in

    return holds


def found_by_name(value):
    return pkgutil.resolve_name(f"{value.__module__}:{value.__qualname__}") if inspect.isfunction(value) else None


PROPERTIES = {
    "binds only where the original does": lambda original, stand_in: binds(stand_in) == binds(original),
    "pickles": survives(pickle),
    "cloudpickles": survives(cloudpickle),
    "copies": lambda original, stand_in: copy.copy(stand_in) is stand_in is copy.deepcopy(stand_in),
    "has its name": lambda original, stand_in: is_legacy_type(original) or stand_in.__name__ == original.__name__,
    "has its doc": lambda original, stand_in: is_legacy_type(original) or stand_in.__doc__ == original.__doc__,
    "has its signature": lambda original, stand_in: (
        is_legacy_type(original) or outcome(inspect.signature, stand_in) == outcome(inspect.signature, original)
    ),
    "is the same kind of thing": lambda original, stand_in: all(
        kind(stand_in) == kind(original) for kind in (inspect.isbuiltin, inspect.isroutine, inspect.isclass)
    ),
    "has its attributes": lambda original, stand_in: (
        isinstance(original, type) or all(hasattr(stand_in, name) for name in dir(original) if name[0] != "_")
    ),
}


def test_every_stand_in_passes_for_its_original(backend):
    switch_on(backend)
    assert {name: found for name, holds in PROPERTIES.items() if (found := failing(holds))} == {}


def test_whatever_can_reach_torch_function_is_found_in_tables_made_before_and_after(backend):
    def overridable():
        return {each for functions in torch.overrides.get_overridable_functions().values() for each in functions}

    def known():
        return overridable() | set(torch.overrides.get_ignored_functions())

    if backend == "ascend":
        importlib.import_module("torch_npu")
    before = known()
    switch_on(backend)
    after = known()
    assert {torch.zeros_like, torch.Tensor.to, torch.Tensor.is_cuda.__get__} <= before
    assert failing(lambda original, stand_in: not inspect.isbuiltin(original) or {original: 1}[stand_in]) == {}
    assert failing(lambda original, stand_in: (original in before) <= (stand_in in before or is_python(original))) == {}
    assert failing(lambda original, stand_in: (stand_in in after) <= (original in after or is_python(original))) == {}


def is_python(original):
    """Such a function reaches `__torch_function__` only if it calls it."""
    if isinstance(original, type):
        return True
    function = inspect.unwrap(original)
    return inspect.isfunction(function) and "handle_torch_function" not in function.__code__.co_names


def test_a_mode_is_handed_functions_that_it_knows_on_both_sides_of_the_switch(backend):
    def table():
        return [torch.ones, torch.Tensor.to, torch.Tensor.contiguous, torch.Tensor.is_cuda.__get__]

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    seen, before = [], table()
    npu_notebook.enable(backend)
    with Watch():
        assert not torch.ones(1).to(torch.float16).contiguous().is_cuda
    seen = [func for func in seen if func != torch.Tensor.device.__get__]
    assert seen == before
    assert seen == table()


def test_a_stand_in_that_was_kept_still_pickles_after_off(backend):
    with npu_notebook.transfer(backend):
        kept = torch.zeros, torch.Tensor.to
    assert pickle.loads(pickle.dumps(kept)) == (torch.zeros, torch.Tensor.to)


def test_a_constructor_shows_its_parameters_to_getfullargspec(backend):
    before = inspect.getfullargspec(torch.utils.data.DataLoader.__init__)
    npu_notebook.enable(backend)
    assert inspect.getfullargspec(torch.utils.data.DataLoader.__init__) == before


WARNS = """
import torch
torch.tensor(torch.ones(1))
torch.tensor(torch.ones(1))
for _ in range(2):
    torch.range(0, 1)
torch.TypedStorage(1)
"""


@pytest.mark.parametrize("action", [None, "default", "always"])
def test_warnings_name_the_users_line_and_are_shown_as_often_as_without_the_transfer(backend, action):
    def places():
        with warnings.catch_warnings(record=True) as caught:
            if action:
                warnings.simplefilter(action)
            exec(compile(WARNS, "train.py", "exec"), {})
        return [(each.filename, each.lineno, each.category) for each in caught]

    torch.set_warn_always(True)
    torch.storage._set_always_warn_typed_storage_removal(True)
    if backend == "ascend":
        importlib.import_module("torch_npu")
    before = places()
    npu_notebook.enable(backend)
    assert {line for _, line, _ in before} >= {3, 4, 6}
    assert places() == before


def test_a_filter_for_the_users_module_applies_to_a_warning_from_a_wrapped_call(backend):
    warnings.filterwarnings("error", module="train")
    npu_notebook.enable(backend)
    with pytest.raises(UserWarning, match="copy construct"):
        exec("torch.tensor(torch.ones(1))", {"torch": torch, "__name__": "train"})


def test_a_wildcard_touches_only_what_its_module_defines(monkeypatch):
    """As `torch.cuda.gds` is on torch 2.5."""
    module = sys.modules["gds"] = types.ModuleType("gds")
    exec("from typing import Optional\nfrom torch import Tensor\n__all__ = []\ndef register(): pass", vars(module))
    before, optional = dict(vars(module)), typing.Optional
    monkeypatch.setattr(install, "RULES", {"gds.*": Rule("gds.*", "refuse")})
    install.Installer(Journal()).install_all()
    assert [name for name, value in before.items() if vars(module)[name] is not value] == ["register"]
    assert typing.Optional is optional


def test_a_rule_touches_nothing_outside_its_package(monkeypatch):
    module = sys.modules["gds"] = types.ModuleType("gds")
    module.deepcopy = deepcopy = copy.deepcopy
    monkeypatch.setattr(install, "RULES", {"gds.deepcopy": Rule("gds.deepcopy", "refuse")})
    install.Installer(Journal()).install_all()
    assert module.deepcopy is not deepcopy
    assert copy.deepcopy is deepcopy
