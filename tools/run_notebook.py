"""Runs a notebook through a real Jupyter kernel and prints its results: `python -m tools.run_notebook FILE`."""

import sys
import tempfile

import nbclient
import nbformat
from traitlets.config import Config


def execute(path, folder, after_cell=None):
    notebook = nbformat.read(path, as_version=4)
    hooks = {"on_cell_executed": lambda cell, **_: after_cell(cell)} if after_cell else {}
    with tempfile.TemporaryDirectory() as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})  # over TCP the kernel warns
        client = nbclient.NotebookClient(
            notebook, config=config, timeout=600, record_timing=False, coalesce_streams=True, **hooks
        )
        return client.execute(cwd=folder)


def text_of(cell):
    def text(output):
        if output.output_type == "stream":  # may be a part of a line
            return output.text
        shown = (output.get("data", {}).get("text/plain") or output.get("evalue", "")).rstrip()
        return shown and shown + "\n"

    return "".join(map(text, cell.get("outputs", ()))).rstrip()


def show(cell):
    print(
        f"In [{cell.execution_count}]: " + cell.source.replace("\n", "\n        "),
        text_of(cell),
        sep="\n\n",
        end="\n\n",
        flush=True,
    )


if __name__ == "__main__":
    print(
        "Running the notebook. The first time, the emulator is compiled, which takes about half a minute.\n", flush=True
    )
    with tempfile.TemporaryDirectory() as scratch:
        execute(sys.argv[1], scratch, show)
