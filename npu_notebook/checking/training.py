"""Findings about a run that ended well, but did not train on the NPU."""

from collections.abc import Iterator

from npu_notebook.checking.result import Finding
from npu_notebook.checking.running import Run
from npu_notebook.places import Place

_MOVE = "Move the model to the device before you make its optimizer. If this is only a warm-up, raise `--steps`."
_NO_STEP = (
    "Read the program's output to see why it ended early. If it does not train with a `torch.optim` optimizer, "
    "leave out `--steps`."
)


def of_training(run: Run) -> Iterator[Finding]:
    on_cpu = max(run.processes, key=lambda record: record.cpu_steps, default=None)
    if on_cpu and on_cpu.cpu_steps:
        place, source = run.place_of(on_cpu.cpu_site), on_cpu.cpu_site.source
        if run.steps:
            what, fix = "This optimizer trains on the CPU.", "If you did not intend that, move its model to the device."
            yield Finding("note", "run", place, source, what, fix, on_cpu.cpu_steps)
        else:
            what = "The program trains on the CPU. No optimizer took a step on the NPU."
            yield Finding("blocker", "run", place, source, what, _MOVE, on_cpu.cpu_steps)
    elif run.bounds.steps and not run.steps:
        what = f"The program ended with no optimizer step, and `--steps` asked for {run.bounds.steps:,}."
        yield Finding("blocker", "run", Place(), "", what, _NO_STEP)
