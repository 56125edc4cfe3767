"""Programs that exit with status 0, and still have not shown that they run on the NPU."""

import importlib.util
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from npu_notebook import InputError, check
from npu_notebook.calllog.sites import user_frame
from npu_notebook.checking.crashes import of_ending
from npu_notebook.checking.program import Program
from npu_notebook.checking.run import Bounds, Run
from npu_notebook.checking.unchecked import not_checked
from npu_notebook.diagnostics.jobs.steps import SPARE_CPU_STEPS, Steps
from npu_notebook.launch.protection.plan import Outcome
from npu_notebook.places import Place, Site
from npu_notebook.records.kinds import Incident, ProcessState
from npu_notebook.ui import formats
from npu_notebook.ui.check.options import REPORTS

HERE = Site(Place(None, "job.py", 1))
GAVE_UP = Incident("gave up", HERE, "SystemExit: 1", pid=1)
MISMATCH = "RuntimeError: Expected NPU tensor, please check whether the input tensor device is correct"


def process(**fields):
    return ProcessState(**{"pid": 1, "ended": True, **fields})


def run_of(*records, steps=None, cells=None, outlived=()):
    program = Program(Path("/project"), Path("/project"), (), cells=cells)
    memory = SimpleNamespace(usages=[object()], fits=True)
    processes, incidents = ([each for each in records if isinstance(each, kind)] for kind in (ProcessState, Incident))
    return Run(
        program,
        Bounds(steps),
        memory=memory,
        processes=processes,
        incidents=incidents,
        outcome=Outcome(outlived=outlived),
    )


@pytest.mark.parametrize(
    ("run", "severities"),
    [
        pytest.param(run_of(Incident("caught", HERE, MISMATCH)), ["blocker"], id="caught known error"),
        pytest.param(run_of(Incident("caught", HERE, "RuntimeError: mine")), ["note"], id="caught other"),
        pytest.param(run_of(Incident("crashed", HERE, "KeyError: 1")), ["blocker"], id="child crashed"),
        pytest.param(run_of(process(ended=False)), ["blocker"], id="child killed"),
        pytest.param(run_of(process(ended=False), Incident("signalled", pid=1)), [], id="pool ended its worker"),
        pytest.param(run_of(process(ended=False), outlived=[1]), [], id="child outlived the program"),
        pytest.param(run_of(process(), GAVE_UP), ["blocker"], id="NPU child called exit(1)"),
        pytest.param(run_of(process(pid=2), GAVE_UP), ["note"], id="other child called exit(1)"),
        pytest.param(run_of(process(), steps=3), [], id="no step"),
        pytest.param(run_of(process(cpu_steps=5, cpu_site=HERE)), ["blocker"], id="CPU training"),
        pytest.param(run_of(process(steps=3, cpu_steps=5, cpu_site=HERE)), ["note"], id="CPU warm-up"),
    ],
)
def test_status_0_does_not_hide_a_failure(run, severities):
    assert [finding.severity for finding in of_ending(run)] == severities


def test_missing_steps_and_the_cells_after_an_exit_are_not_checked():
    run = run_of(process(steps=2), Incident("exited", Site(Place(1))), steps=3, cells=((2, "exit()"), (5, "x")))
    entries = {entry.name: entry for entry in not_checked(run, [], False, False)}
    assert "step 2 of the 3" in entries["steps"].what
    assert [place.cell for place in entries["later cells"].places] == [5]


class Optimizer:
    def __init__(self, is_cpu):
        self.param_groups = [{"params": [SimpleNamespace(is_cpu=is_cpu)]}]


@pytest.mark.parametrize(
    ("is_cpu", "backward", "taken"),
    [(False, 0, 3), (True, 1, 3), (True, 0, 3 + SPARE_CPU_STEPS)],
    ids=["NPU", "offloaded", "CPU"],
)
def test_only_training_on_the_npu_uses_up_the_steps(is_cpu, backward, taken):
    optimizer, steps, count, past = Optimizer(is_cpu), Steps(3), 0, None
    steps.has_optimizer = True
    while past is None:
        if backward:
            steps.of_backward()
        count, past = count + 1, steps.of_optimizer(optimizer)
    assert count == taken


def test_a_missing_folder_is_reported_with_the_name_that_was_given(project):
    with pytest.raises(InputError, match=r"Cannot write no/r\.md"):
        formats.format_of("no/r.md", REPORTS)


def test_a_module_in_a_temporary_file_counts_at_its_callers_line(project):
    with tempfile.NamedTemporaryFile("w", suffix=".py", delete=False) as file:
        file.write("import sys\nframe = lambda: sys._getframe()\n")
    spec = importlib.util.spec_from_file_location("generated", file.name)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert user_frame(module.frame()).f_code.co_filename == __file__


@pytest.mark.slow
def test_a_real_run_records_each_hidden_failure(project):
    project.write("worker.py", "import not_installed")
    project.write(
        "job.py",
        """
        import multiprocessing, os, subprocess, sys, torch
        def die():
            torch.ones(1).cuda()
            os.kill(os.getpid(), 9)
        (child := multiprocessing.get_context("fork").Process(target=die)).start()
        child.join()
        subprocess.run([sys.executable, "worker.py"], capture_output=True)
        def give_up():
            torch.ones(1).cuda()
            sys.exit(3)
        (child := multiprocessing.get_context("fork").Process(target=give_up)).start()
        child.join()
        try:
            torch.nn.Linear(4, 4).cuda()(torch.ones(2, 4))
        except Exception:
            pass
        """,
    )
    found = [(each.severity, each.what.partition(":")[0], each.place.line) for each in check("job.py").findings]
    assert found == [
        ("blocker", "A child process crashed", 1),
        ("blocker", "A child process that used the NPU was killed, so its work is missing.", None),
        ("blocker", "The program caught this error and continued", 14),
        ("blocker", "A process gave up, and the program still ended with status 0", 10),
    ]
