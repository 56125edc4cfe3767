"""Reads from the wheel which operators take sparse tensors, and which refuse a private layout.

python -m tests.cann_stand_in python -m tools.layouts
"""

import json
import re
from pathlib import Path

import torch

from npu_notebook.catalog.operators.layouts import FILE


def derived():
    import torch_npu

    binary = Path(torch_npu.__file__).with_name("lib").joinpath("libtorch_npu.so").read_bytes()
    refusing = (each.decode() for each in re.findall(rb"Current operator (\w+) do not support internal format", binary))
    names = {re.sub("_out$|_symint$", "", name) for name in refusing}
    tables = {"coo": "SparsePrivateUse1", "compressed": "SparseCsrPrivateUse1"}
    sparse = {
        kind: " ".join(sorted(each[6:] for each in torch._C._dispatch_get_registrations_for_dispatch_key(key)))
        for kind, key in tables.items()
    }
    public = " ".join(sorted(name for name in names if hasattr(torch.ops.aten, name)))
    return {"version": 1, "torch_npu": torch_npu.__version__, **sparse, "only_public": public}


if __name__ == "__main__":
    FILE.write_text(json.dumps(derived(), indent=1) + "\n")
