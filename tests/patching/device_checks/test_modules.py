"""The cache of rewritten modules."""

import importlib
import os
import sys
from pathlib import Path

import pytest
import torch

from npu_notebook.cache import CACHE_VARIABLE
from npu_notebook.patching.device_checks import module_cache, modules

pytestmark = pytest.mark.transfer
SOURCE = "def check(x):\n    return x.device.type == 'cuda'\n"


def load(source):
    """Whether the check holds in a fresh import of a module with this source."""
    os.environ[CACHE_VARIABLE] = os.path.abspath("cache")
    module_cache._folder.cache_clear()
    sys.path[:0] = [os.getcwd()]
    Path("helper.py").write_text(source)
    sys.modules.pop("helper", None)
    importlib.invalidate_caches()
    return importlib.import_module("helper").check(torch.ones(1).cuda())


def test_a_second_import_does_not_compile_again():
    assert load(SOURCE)
    modules.compile_user_code = None
    assert load(SOURCE)
    assert not Path("__pycache__").exists()


def test_an_edit_of_the_same_size_is_seen_at_once():
    assert load(SOURCE)
    assert not load(SOURCE.replace("==", "!="))
    assert len(list(Path("cache/modules").iterdir())) == 1


def test_a_damaged_entry_is_compiled_again():
    load(SOURCE)
    (entry,) = Path("cache/modules").iterdir()
    entry.write_bytes(entry.read_bytes()[:50])
    assert load(SOURCE)


def test_modules_load_where_no_cache_can_be_written():
    Path("cache").write_text("a file in the folder's place")
    assert load(SOURCE)


def test_an_entry_that_is_a_month_old_is_removed():
    load(SOURCE)
    old = Path("cache/modules/old")
    old.touch()
    os.utime(old, (0, 0))
    load(SOURCE)
    assert not old.exists()


def test_an_edit_of_an_imported_file_reaches_the_module_that_did_not_change():
    source = "from places import found\nWANTED = 'aduc'[::-1]\ndef check(x):\n    return found(x) == WANTED\n"
    Path("places.py").write_text("def found(x):\n    return None\n")
    assert not load(source)
    Path("places.py").write_text("def found(x):\n    return x.device.type\n")
    del sys.modules["places"]
    assert load(source)


def test_a_file_that_is_read_early_still_fails_at_its_own_import():
    Path("places.py").write_text("device = (")
    with pytest.raises(SyntaxError):
        load("open('ran', 'w').close()\nimport places")
    assert Path("ran").exists()


def test_modules_that_import_each_other_load():
    Path("places.py").write_text("import helper\ndef found(x):\n    return x.device.type\n")
    assert load("import places\ndef check(x):\n    return places.found(x) == 'cuda'\n")
