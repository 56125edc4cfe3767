"""Everything that `on` does to torch and to the notebook, in order."""

import torch

from npu_notebook.backend import Backend
from npu_notebook.calllog.record import LOG
from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.journal import Journal
from npu_notebook.patching import areas
from npu_notebook.patching.areas import old_torch
from npu_notebook.patching.device_checks import install as device_checks
from npu_notebook.patching.engine import tables, warning_sites
from npu_notebook.patching.engine.install import Installer
from npu_notebook.patching.engine.slots import learn_harmless
from npu_notebook.patching.host import cuda_packages, shell, transfer_to_npu
from npu_notebook.state import state


def translate(journal: Journal, backend: Backend) -> None:
    learn_harmless(backend.device_type, MAX_DEVICES)
    journal.on_undo(LOG.shortcuts.clear)  # each holds a translated value
    LOG.shortcuts.clear()
    tables.before_patching(journal)
    Installer(journal).install_all()
    tables.after_patching()
    warning_sites.install(journal)
    areas.serialization.restore_on_the_npu(journal)
    areas.compiler.keep_dynamo_working(journal)
    if backend.name == "cpu":
        areas.tensors.pin_nothing(journal)
    elif backend.name == "ascend":
        old_torch.install(journal)
    device_checks.rewrite_user_code(journal)
    device_checks.make_checks_hold(journal, torch, backend.device_type, cuda_packages.record_import)
    cuda_packages.install(journal)
    transfer_to_npu.install(journal)
    shell.install(journal)
    journal.set(state, "translating", True)
