import re

import nbformat
import pytest

from npu_notebook.launch.ranks import Rank
from npu_notebook.ui.distributed.view import RanksView
from tools.run_notebook import execute, text_of

# The first interrupt comes once both ranks have printed. The second comes at the step that is named.
INTERRUPT_TWICE = """%load_ext npu_notebook
%npu_transfer on --devices 2
import os, psutil, signal, time
from npu_notebook.launch import ranks
pass_on, step, started = ranks._Watch.pass_on_output, ranks.{step}, []

def interrupt_once_printed(watch, last=False):
    pass_on(watch, last)
    if not last and all("step 1" in rank.output for rank in watch.ranks("running")):
        started.extend(psutil.Process().children(recursive=True))
        signal.raise_signal(signal.SIGINT)

def interrupt_again(*arguments, **options):
    signal.raise_signal(signal.SIGINT)
    return step(*arguments, **options)

ranks._Watch.pass_on_output, ranks.{step} = interrupt_once_printed, interrupt_again"""
RANKS = "%%npu_distributed\nprint('step 1 on', os.environ['RANK'])\ntime.sleep(600)"


@pytest.mark.parametrize(
    "step",
    [
        pytest.param("end_group", id="while the ranks are stopped"),
        pytest.param("_with_value", id="while the values are read", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_second_interrupt_keeps_what_the_ranks_printed_and_leaves_no_rank(tmp_path, step):
    sources = (INTERRUPT_TWICE.format(step=step), RANKS, "len(started) >= 3, any(p.is_running() for p in started)")
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[1].metadata.tags = ["raises-exception"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "a.ipynb")
    _, ranks, left = execute(tmp_path / "a.ipynb", tmp_path).cells
    assert "rank 0: stopped\n  step 1 on 0\nrank 1: stopped\n  step 1 on 1" in text_of(ranks)
    assert ranks.outputs[-1].ename == "KeyboardInterrupt"
    assert text_of(left) == "(True, False)"


@pytest.mark.parametrize(
    ("rank", "advised"),
    [
        pytest.param(Rank(0, "finished"), True, id="nothing"),
        pytest.param(Rank(0, "finished", value=0), False, id="a value"),
        pytest.param(Rank(0, "finished", output="a"), False, id="output"),
        pytest.param(Rank(0, "running"), False, id="still running"),
    ],
)
@pytest.mark.parametrize("form", ["text", "html"])
def test_an_empty_result_says_what_to_try(rank, advised, form):
    assert ("To see a result" in getattr(RanksView([rank]), form)()) == advised


def test_a_rank_and_its_status_stay_apart_without_styles():
    assert "rank 0 · finished" in re.sub("<.*?>", "", RanksView([Rank(0, "finished")]).body())
