import builtins
import importlib.util
import sys
from pathlib import Path

import pytest
import torch

import npu_notebook
from npu_notebook.patching.host.optional_imports import need_at
from tests.cases.cells import rows
from tests.support.distributions import install
from tests.support.notebook import with_transfer

FLAG = "try:\n    probe(); import flash_attn\n    HAS = True\nexcept ImportError:\n    HAS = False\n"
NAME = "try:\n    probe(); from flash_attn import flash_attn_func\nexcept ImportError:\n    "
NEEDS = {
    "bare": ("probe(); import flash_attn", "required"),
    "handler-raises": (f"{NAME}raise RuntimeError('install it')", "required"),
    "handler-exits": (f"{NAME}sys.exit(1)", "required"),
    "another-error-is-caught": ("try:\n    probe(); import flash_attn\nexcept KeyError:\n    pass", "required"),
    "main-catches-everything": ("def f():\n    probe()\ntry:\n    f()\nexcept Exception:\n    pass", "required"),
    "flag-is-asserted": (f"{FLAG}def f():\n    assert HAS", "needed"),
    "flag-leads-to-a-raise": (f"{FLAG}def f(b):\n    if not HAS:\n        if b:\n            raise OSError\n        return 1", "needed"),
    "used-without-a-check": (f"{NAME}flash_attn_func = None\ndef f(q):\n    flash_attn_func(q, q, q)", "needed"),
    "flag-chooses-a-path": (f"{FLAG}def f(q):\n    return flash_attn.flash_attn_func(q, q, q) if HAS else q", "optional"),
    "fallback-outweighs-an-assert": (f"{FLAG}def f():\n    assert HAS\nx = 1 if HAS else 2", "optional"),
    "fallback-outweighs-a-raise": (f"{FLAG}def f():\n    if not HAS:\n        raise OSError\ndef g():\n    if HAS:\n        return 1", "optional"),
    "raises-only-with-the-package": (f"{FLAG}def f(b):\n    if HAS:\n        if b:\n            raise OSError\n        return 1", "optional"),
    "none-leads-to-a-raise": (f"{NAME}flash_attn_func = None\ndef f(b):\n    if b and flash_attn_func is None:\n        raise OSError", "needed"),
    "a-warning-is-no-fallback": (f"{FLAG}if not HAS:\n    print('slow')\ndef f():\n    assert HAS", "needed"),
    "top-level-asserts": (f"{FLAG}assert HAS\nx = 1 if HAS else 2", "needed"),
    "exported-function-asserts": (f"{FLAG}__all__ = ['f']\ndef f():\n    assert HAS\ndef g():\n    return f() if HAS else 2", "needed"),
    "later-imports-what-the-substitute-lacks": (f"{FLAG}def f():\n    assert HAS\n    import flash_attn.modules", "optional"),
    "flag-is-for-another-file": (FLAG, "optional"),
    "name-is-checked": (f"{NAME}flash_attn_func = None\ndef f(q):\n    if flash_attn_func is not None:\n        flash_attn_func(q)", "optional"),
    "handler-defines-its-own": (f"{NAME}def flash_attn_func(): pass\ndef f():\n    flash_attn_func()", "optional"),
    "handler-imports-another": (f"{NAME}from math import sin as flash_attn_func\ndef f():\n    flash_attn_func()", "optional"),
    "uses-what-the-substitute-lacks": (f"{FLAG}def f():\n    assert HAS\n    flash_attn.modules.mha", "optional"),
    "suppressed": ("import contextlib\nwith contextlib.suppress(ImportError):\n    probe(); import flash_attn", "optional"),
    "helper-is-guarded": ("def f():\n    probe()\ntry:\n    f()\nexcept ImportError:\n    pass", "optional"),
}  # fmt: skip


@pytest.mark.parametrize(("source", "need"), NEEDS.values(), ids=NEEDS)
def test_the_code_around_an_import_says_how_much_it_is_needed(source, need, tmp_path):
    (file := tmp_path / "program.py").write_text(source)

    def probe():
        raise KeyboardInterrupt(need_at(sys._getframe(1)))

    with pytest.raises(KeyboardInterrupt, match=need):
        exec(compile(source, str(file), "exec"), {"probe": probe})


def module_from(source, name="program", folder="."):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"{name}.py").write_text(source)
    sys.path.insert(0, str(Path(folder).resolve()))
    importlib.invalidate_caches()
    return importlib.import_module(name)


@pytest.mark.transfer
def test_a_program_keeps_the_path_that_it_has_without_the_package():
    module_from("import apex.optimizers", "fast")
    npu_notebook.disable()
    del sys.modules["fast"]
    npu_notebook.enable(backend="emulator")
    assert module_from("try:\n    import fast\nexcept ImportError:\n    fast = 'plain'").fast == "plain"
    assert [status for status, _, _ in rows("import apex")] == ["exact", "ignored"]


@pytest.mark.transfer(native="ported")
def test_a_native_library_does_not_see_a_substitute_that_is_loaded():
    import xformers.ops  # noqa: F401

    assert (
        module_from(
            "import importlib.util\nfound = importlib.util.find_spec('xformers')", "asks", "site-packages"
        ).found
        is None
    )
    with pytest.raises(ModuleNotFoundError):
        module_from("import xformers.ops", "ported")


@pytest.mark.transfer
def test_another_library_gets_the_substitute_only_if_it_cannot_do_without():
    assert module_from("from xformers.ops import unbind", "needs", "site-packages").unbind(torch.ones(1), 0) == (1,)
    source = "try:\n    import xformers\nexcept ImportError:\n    xformers = None\ndef f():\n    assert xformers"
    assert module_from(source, "tries", "site-packages").xformers is None


@pytest.mark.transfer
def test_a_name_that_the_substitute_lacks_is_explained_and_recorded():
    with pytest.raises(ImportError, match=r"substitute for apex has no apex\.amp\. Use torch\.amp"):
        from apex import amp  # noqa: F401
    assert rows("import apex.amp") == [("unsupported", "apex.amp", "")]


@pytest.mark.transfer
def test_huaweis_build_and_the_users_own_file_are_left_alone(tmp_path):
    install(tmp_path, "apex", "0.1+ascend", {"apex/__init__.py": "origin = 'huawei'"})
    sys.path.insert(0, str(tmp_path))
    import apex

    assert (apex.origin, module_from("origin = 'user'", "flash_attn").origin) == ("huawei", "user")


@pytest.mark.isolated
def test_a_loaded_build_for_cuda_is_set_aside_until_off(tmp_path):
    install(tmp_path / "site-packages", "nvidia-ml-py", "12.0", {"pynvml.py": ""})
    sys.path.insert(0, str(tmp_path / "site-packages"))
    import pynvml

    before = builtins.__import__, importlib.util.find_spec
    with npu_notebook.transfer(backend="emulator", devices=3, chip="Ascend910B4"):
        nvml = module_from("import pynvml").pynvml
        nvml.nvmlInit()
        handle = nvml.nvmlDeviceGetHandleByIndex(2)
        assert (nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetUtilizationRates(handle).gpu) == ("Ascend910B4", 0)
    assert sys.modules["pynvml"] is pynvml
    assert (builtins.__import__, importlib.util.find_spec) == before


@pytest.mark.transfer
def test_a_substitute_runs_on_the_cpu_and_under_torch_compile():
    from flash_attn import flash_attn_func

    q = torch.randn(1, 4, 2, 8)
    compiled = torch.compile(lambda q: flash_attn_func(q, q, q, causal=True), backend="eager")
    torch.testing.assert_close(compiled(q.cuda()).cpu(), flash_attn_func(q, q, q, causal=True))


@pytest.mark.isolated
def test_ranks_get_the_substitutes_that_the_notebook_imported():
    notebook = with_transfer()
    notebook.run("import xformers.ops as xops\nfrom flash_attn import flash_attn_func")
    notebook.run(
        "%%npu_distributed\nq = torch.ones(1, 2, 1, 8).cuda()\n"
        "assert flash_attn_func(q, q, q).equal(xops.memory_efficient_attention(q, q, q))"
    )


@pytest.mark.transfer
def test_a_failed_import_that_the_program_survives_is_no_obstacle():
    module_from("try:\n    import mamba_ssm\nexcept ImportError:\n    pass")
    assert rows("import mamba_ssm") == [("ignored", "mamba_ssm", "")]


@pytest.mark.transfer
def test_a_loaded_substitute_reaches_an_optional_import_only_where_that_is_safe():
    guard = "try:\n    import apex\nexcept ImportError:\n    apex = None\n"
    assert module_from(f"{guard}def f():\n    assert apex", "insists").apex is not None
    assert module_from(guard, "keeps").apex is None
    module_from("from apex.normalization import FusedRMSNorm", "requires")
    assert module_from(guard, "follows").apex is not None
    assert module_from(f"{guard}if apex:\n    from apex import amp", "wants_more").apex is None


@pytest.mark.transfer
def test_a_loaded_substitute_does_not_look_installed():
    assert (
        module_from("import flash_attn, importlib.util\nfound = importlib.util.find_spec('flash_attn')").found is None
    )


@pytest.mark.transfer
def test_nvml_says_what_it_cannot_report():
    import pynvml

    with pytest.raises(pynvml.NVMLError_NotSupported, match="npu-smi"):
        pynvml.nvmlSystemGetDriverVersion()


@pytest.mark.transfer
def test_an_import_that_is_denied_a_loaded_substitute_is_not_logged_as_served():
    module_from("import apex", "requires")
    module_from("try:\n    import apex\nexcept ImportError:\n    pass\nelse:\n    import apex.amp")
    assert [status for status, _, _ in rows("import apex")] == ["exact", "ignored"]
