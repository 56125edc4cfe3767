"""In a real kernel, whose cells have other file names than a terminal's, and which shows widgets."""

import sys

import nbformat
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from npu_notebook.ui.view import WIDGET_MIME

CELLS = [
    "import torch, npu_notebook\n\ndef earlier():\n    return torch.ones(1).cuda()",
    "%load_ext npu_notebook\n%npu_transfer on --devices 2",
    "x = 1\ny = earlier().to('cuda:1')",
    "%%npu_trace\nz = torch.zeros(1, device='cuda')",
    "print(sorted(npu_notebook.calls()[['cell', 'line']].to_numpy().tolist()))",
    "%npu_calls",
    "%npu_devices",
    "%npu_port",
]


def test_a_kernel_gives_each_call_its_cell_and_shows_the_widgets(tmp_path):
    manager = AsyncKernelManager()
    manager._kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    NotebookClient(notebook, km=manager, timeout=280, resources={"metadata": {"path": tmp_path}}).execute(
        cleanup_kc=True
    )
    assert notebook.cells[4].outputs[0].text == "[[1, 4], [3, 2], [4, 2]]\n"
    for cell in notebook.cells[5:]:
        assert {"text/html", WIDGET_MIME} <= {kind for output in cell.outputs for kind in output.get("data", ())}
