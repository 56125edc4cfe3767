"""How far `%npu_tensors` and the hint about mixed devices look."""

import pytest

from npu_notebook.diagnostics.mismatch import failing_variables
from tests.support.notebook import Notebook

pytestmark = pytest.mark.transfer
START = "%load_ext npu_notebook\nimport torch\n"


def test_a_gradient_can_be_named():
    notebook = Notebook()
    notebook.run(START + "model = torch.nn.Linear(2, 3).cuda()\nmodel.weight.sum().backward()")
    assert notebook.run("%npu_tensors model.weight.grad").frame["shape"].tolist() == ["(3, 2)"]


def test_it_says_where_it_stopped_looking():
    notebook = Notebook()
    notebook.run(START + "deep = [[[[[[[[[[torch.ones(1)]]]]]]]]]]\nlong = [*range(20_000), torch.ones(1)]")
    assert "The search stopped at deep[0][0][0][0][0][0][0][0], long[10000:]" in notebook.run("%npu_tensors").text()


def test_the_hint_shows_a_statement_of_several_lines_whole():
    notebook = Notebook()
    notebook.run(START + "a, b = torch.ones(2), torch.ones(2).cuda()")
    with pytest.raises(RuntimeError) as raised:
        notebook.run("total = torch.add(\n    a,\n    b,\n)")
    assert failing_variables(raised.value)[0] == "total = torch.add(a, b,)"
