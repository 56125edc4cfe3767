import pytest

from npu_notebook.porting.files.cell_order import Names, working_order

MODEL, TRAIN = "model = Net()", "loss = model(x)\nloss.backward()"


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        pytest.param({3: MODEL, 2: TRAIN}, [3, 2], id="the first cell ran again"),
        pytest.param({1: MODEL, 4: TRAIN, 3: "model.cuda()"}, [1, 3, 4], id="a cell was put in"),
        pytest.param({1: MODEL, 4: "model = model.cuda()", 3: TRAIN}, [1, 4, 3], id="a middle cell ran again"),
        pytest.param({1: "helper()", 2: "def helper(): pass"}, [2, 1], id="a name comes from a later cell"),
        pytest.param({1: "def f(): model()", 2: "f()", 3: MODEL}, [1, 3, 2], id="through a function"),
        pytest.param({1: MODEL, 4: TRAIN, 3: "model.eval()\nprint(loss)"}, [1, 4, 3], id="an evaluation stays below"),
        pytest.param({4: "lr = 1", 5: "train(lr)", 6: "lr = 2"}, [4, 5, 6], id="all ran twice"),
        pytest.param({1: "print(sum([1]))", 2: "sum = 2"}, [1, 2], id="a built-in is bound later"),
        pytest.param({1: "a = b", 2: "b = a", 3: "not python ("}, [3, 1, 2], id="no order works"),
    ],
)
def test_the_order(cells, order):
    assert working_order({number: Names.of(text) for number, text in cells.items()}) == order
