import contextlib
import gc
import os
import sys
import threading
import tracemalloc
import types
from pathlib import Path

import pytest
import torch
from IPython.core.error import UsageError

import npu_notebook
from npu_notebook.patching.host import shell
from tests.support.isolation import run_in_fork
from tests.support.notebook import Notebook, with_transfer
from tests.support.processes import python

pytestmark = pytest.mark.isolated


def snapshot():
    """Every attribute of torch's modules and of their classes, and what else `on` touches."""
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "torch"]
    owners = [type(os.environ), *(module for module in modules if isinstance(module, types.ModuleType))]
    owners += [value for owner in owners for value in list(vars(owner).values()) if issubclass(type(value), type)]
    attributes = {
        (id(owner), owner.__name__, name): value for owner in owners for name, value in list(vars(owner).items())
    }
    return attributes, list(sys.meta_path), dict(os.environ), len(torch.serialization._package_registry)


def assert_restored(before):
    after = snapshot()
    changed = [key[1:] for key, value in before[0].items() if after[0].get(key, after) is not value]
    # torch notes the device's name in the first three, and the others are a cache and a counter.
    lasting = {"_privateuse1_backend_name", "ProfilerActivity", "DeviceType", "_builtin_table", "next_id"}
    assert [key for key in changed if lasting.isdisjoint(key)] == []
    assert after[1:] == before[1:]


@pytest.mark.both_backends
def test_off_restores_every_object_by_identity(backend):
    before, zeros = snapshot(), torch.zeros
    assert npu_notebook.enable(backend).on
    assert npu_notebook.enable(backend) == npu_notebook.enable() == npu_notebook.status()
    assert torch.zeros is not zeros
    assert not npu_notebook.disable().on
    assert_restored(before)


def test_cpu_code_behaves_as_before_after_off():
    def behaviour():
        with contextlib.suppress(RuntimeError):
            torch.ones(1).pin_memory()
            return "pinned"
        loader = torch.utils.data.DataLoader(torch.ones(2), pin_memory=True)
        return torch.nn.DataParallel(torch.nn.Linear(1, 1)).device_ids, next(iter(loader)).is_pinned()

    before = behaviour()
    with npu_notebook.transfer(devices=2):
        kept = torch.ones(2, device="cuda:1", requires_grad=True)
        (kept * 2).sum().backward()
        torch.set_default_device("cuda")
    assert behaviour() == before
    assert not torch.npu.is_available() and "torch_npu" not in sys.modules and torch.ones(1).is_cpu
    (kept * 3).sum().backward()
    assert kept.grad.tolist() == [5, 5]
    assert run_in_fork(lambda: torch.ones(1, requires_grad=True).sum().backward()) == ""


def test_a_failure_half_way_leaves_torch_as_it_was():
    before, shell.install = snapshot(), lambda journal: 1 / 0
    with pytest.raises(ZeroDivisionError):
        npu_notebook.enable()
    assert_restored(before)
    assert npu_notebook.status().backend is None


def test_an_interrupt_at_any_point_of_on_leaves_torch_as_it_was():
    def interrupt_at(target):
        seen = 0

        def trace(frame, event, arg):
            nonlocal seen
            if "npu_notebook" not in frame.f_code.co_filename:
                return None
            seen += event == "line"
            if seen == target:
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            npu_notebook.enable()
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(None)
        return False

    before, zeros, line = snapshot(), torch.zeros, 1
    while interrupt_at(line):
        assert torch.zeros is zeros and npu_notebook.status().backend is None, line
        line += 3 + line // 12
    assert line > 1000 and torch.ones(1, device="cuda").device.type == "npu"
    npu_notebook.disable()
    assert_restored(before)


@pytest.mark.parametrize("cycles", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_cycles_beside_working_threads_change_and_leak_nothing(cycles):
    def cycle(times):
        for _ in range(times):
            npu_notebook.enable()
            npu_notebook.disable()
        sys._clear_type_cache()  # which holds on to attribute names
        gc.collect()
        return sys.getallocatedblocks()

    def work():
        try:
            while not done.wait(0.001):
                assert torch.zeros(2, device="cpu").to(torch.float16).sum().item() == 0
        except Exception as error:
            failures.append(error)

    before, done, failures = snapshot(), threading.Event(), []
    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    start, end = cycle(3), cycle(cycles)
    done.set()
    for thread in threads:
        thread.join()
    assert not failures and end - start < 500 + cycles
    assert_restored(before)


def test_another_librarys_patch_over_ours_survives_off():
    npu_notebook.enable()
    ours = torch.zeros
    theirs = torch.zeros = lambda *args, **kwargs: ours(*args, **kwargs)
    npu_notebook.disable()
    assert torch.zeros is theirs and torch.zeros(1).is_cpu
    with pytest.raises((AssertionError, RuntimeError)):
        torch.zeros(1, device="cuda:15")


def test_changing_the_backend_asks_for_a_restart_and_changes_nothing():
    npu_notebook.enable("emulator")
    with pytest.raises(npu_notebook.BackendError, match="Restart the kernel"):
        npu_notebook.enable("ascend")
    assert npu_notebook.status().on


def test_the_emulated_machine_can_change_without_a_restart():
    is_available = torch.cuda.is_available
    npu_notebook.emulate(devices=2)
    assert torch.cuda.is_available is is_available
    with npu_notebook.transfer(chip="ascend310p3"):
        assert (torch.cuda.get_device_name(1), torch.cuda.get_device_capability()) == ("Ascend310P3", (7, 0))
    assert not npu_notebook.status().on and torch.npu.get_device_name(1) == "Ascend910B4"


@pytest.mark.parametrize(("options", "available"), [("", True), ("--native other,my-library", False)])
def test_a_package_named_as_native_sees_no_cuda(options, available):
    Path("my_library.py").write_text("import torch\ndef ask():\n    return torch.cuda.is_available()\n")
    notebook = with_transfer(options)
    assert notebook.run("import sys; sys.path.insert(0, '.'); import my_library; my_library.ask()") is available
    assert notebook.run("torch.cuda.is_available()")


def test_the_cpu_backend_records_calls_and_keeps_tensors_on_the_cpu():
    notebook = Notebook("%load_ext npu_notebook\n%npu_transfer on --backend cpu --devices 2\nimport torch")
    notebook.run("torch.cuda.set_device(1); x = torch.ones(2).pin_memory().cuda(); torch.cuda.synchronize()")
    assert notebook.run("x.is_cpu and x.is_cuda and x.device.type == 'cuda' and torch.cuda.current_device() == 1")
    assert notebook.run("torch.cuda.FloatTensor([1]).is_cpu and torch.cuda.get_device_properties(0).major == 8")
    assert ("cuda", "cpu") in zip(npu_notebook.calls()["before"], npu_notebook.calls()["after"], strict=True)


def test_auto_takes_the_cpu_where_there_is_no_compiler_and_says_why(tmp_path):
    os.environ.update(CXX="no-such-compiler", NPU_NOTEBOOK_CACHE=str(tmp_path))
    with pytest.raises(npu_notebook.BackendError, match="apt install g"):
        npu_notebook.enable("emulator")
    status = npu_notebook.enable()
    assert status.backend == "cpu" and "no-such-compiler was not found" in status.notes[0]


@pytest.mark.parametrize(
    ("line", "valid"),
    [("on --chip 910B", "Ascend910B4"), ("on --devices 0", "1 to 16"), ("on --bogus", "--backend"), ("of", "status")],
)
def test_a_wrong_option_is_a_usage_error_that_lists_the_valid_values(line, valid):
    notebook = Notebook("%load_ext npu_notebook")
    error = notebook.attempt(f"%npu_transfer {line}").error_in_exec
    assert isinstance(error, UsageError) and valid in str(error) and "Traceback" not in notebook.shown


def test_unloading_switches_off_and_removes_the_magics():
    notebook = Notebook()
    before = snapshot()
    notebook.run("%load_ext npu_notebook\n%npu_transfer on\n%unload_ext npu_notebook")
    assert_restored(before)
    assert not [name for table in notebook.shell.magics_manager.magics.values() for name in table if "npu" in name]
    assert notebook.shell.ast_transformers == []


def test_reload_reset_and_autoreload_are_safe():
    notebook = Notebook("%load_ext autoreload\n%autoreload 2\n%load_ext npu_notebook\n%npu_transfer on")
    with open("helper.py", "w") as file:
        file.write("def check(t):\n    return False\n")
    notebook.run("import sys; sys.path.insert(0, '.'); import helper")
    with open("helper.py", "w") as file:
        file.write("def check(t):\n    return t.device.type == 'cuda'\n")
    os.utime("helper.py", (2**32, 2**32))
    notebook.run("%reset -f")
    assert notebook.run("import helper, torch; helper.check(torch.ones(1).cuda())")
    notebook.run("%reload_ext npu_notebook\n%npu_transfer on")
    assert notebook.run("torch.ones(1).cuda().device.type == 'cuda'")


def test_functions_that_autoreload_patches_in_place_keep_their_checks():
    notebook = Notebook("%load_ext autoreload\n%autoreload 2\n%load_ext npu_notebook\n%npu_transfer on")
    Path("helper.py").write_text("def check(t):\n    return False\n")
    notebook.run("import sys, torch; sys.path.insert(0, '.'); import helper")
    notebook.run("pass")
    Path("helper.py").write_text(
        "".join(f"def {name}(t):\n    return t.device.type == 'cuda'\n" for name in ("check", "new"))
    )
    os.utime("helper.py", (2**32, 2**32))
    assert notebook.run("x = torch.ones(1).cuda(); helper.check(x), helper.new(x)") == (True, True)


def test_loading_the_extension_imports_neither_torch_nor_pandas():
    code = """
        import sys
        from IPython.core.interactiveshell import InteractiveShell
        InteractiveShell.instance().run_cell("%load_ext npu_notebook\\n%npu_transfer status").raise_error()
        print("loaded:", [name for name in ("torch", "pandas", "numpy") if name in sys.modules])
    """
    assert "loaded: []" in python(code).stdout


def test_memory_stays_flat_however_many_calls_are_made():
    npu_notebook.enable()
    x = torch.ones(1, device="cuda")
    tracemalloc.start()
    for _ in range(20_000):
        x.to("cuda")
    assert tracemalloc.get_traced_memory()[0] < 200_000 and npu_notebook.calls()["count"].max() == 20_000
