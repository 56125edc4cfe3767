import ast

import pytest

from npu_notebook.launch.own_lines import WithoutOurFeatures


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        pytest.param(["view = %npu_calls", "n = len(view.frame)\nx = 1\nprint(n)"], "pass\nx = 1\npass", id="a result"),
        pytest.param(["%%npu_memory\nx = 1", "_.frame"], "pass", id="the last output"),
        pytest.param(["%npu_calls", "for _ in y:\n    f(_)"], "for _ in y:\n    f(_)", id="a loop's own name"),
        pytest.param(["view = %npu_calls", "view = 1\nf(view)"], "view = 1\nf(view)", id="a name that is bound anew"),
        pytest.param(["Out = 1", "f(Out)\nf(_3)"], "f(Out)\npass", id="earlier outputs"),
        pytest.param(["import npu_notebook as n", "x = 1\nr = n.check()\nr.verdict"], "x = 1\npass\npass", id="check"),
    ],
)
def test_only_the_statements_about_our_results_go(cells, last):
    without = WithoutOurFeatures()
    assert [ast.unparse(without.visit(ast.parse(without.prepared(cell)))) for cell in cells][-1] == last
