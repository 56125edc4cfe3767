import os
import signal
import tempfile

import pytest

import npu_notebook
from npu_notebook.folders import HeldFolder, clear_abandoned
from tests.support.isolation import run_in_fork


@pytest.fixture(autouse=True)
def _temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.isolated
def test_a_killed_kernels_folder_is_cleared_at_the_next_start(tmp_path):
    def kernel():
        npu_notebook.enable("cpu")
        os.kill(os.getpid(), signal.SIGKILL)

    run_in_fork(kernel)
    (left,) = tmp_path.glob("npu_notebook-*")
    npu_notebook.enable("cpu")
    assert not left.exists()


def test_a_folder_that_is_in_use_stays():
    folder = HeldFolder("calls")
    clear_abandoned()
    assert folder.path.exists()
    folder.close()
    assert not folder.path.exists()


def test_a_folder_that_only_has_our_prefix_stays(tmp_path):
    (tmp_path / "npu_notebook-cache-0").mkdir()
    clear_abandoned()
    assert (tmp_path / "npu_notebook-cache-0").exists()
