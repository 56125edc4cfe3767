import pytest

from npu_notebook.ui import parts
from npu_notebook.ui.wrapping import breakable


@pytest.mark.parametrize(
    "parted",
    [
        pytest.param("torch.ones", id="a short name stays whole"),
        pytest.param("torch.|cuda.|get_|device_|capability()", id="dots and underscores"),
        pytest.param("Distributed|Data|Parallel", id="camel case"),
        pytest.param("aten::|_local_|scalar_|dense", id="operator"),
        pytest.param("src/|models/|net.|py:12", id="path"),
        pytest.param("learning_|rate=|0.0001", id="number"),
        pytest.param("0123456789abcdef|0123", id="no parts"),
    ],
)
def test_a_long_name_may_wrap_only_between_its_parts(parted):
    assert breakable(parted.replace("|", "")) == parted.replace("|", "<wbr>")


def test_a_name_that_may_wrap_is_still_text():
    assert breakable("<script>alert_one</script>") == "&lt;script&gt;alert_<wbr>one&lt;/<wbr>script&gt;"


def test_a_marked_name_wraps_where_the_whole_name_would():
    _, new = parts.marked("torch.cuda.synchronize", "torch.npu.synchronize")
    assert new == 'torch.<mark class="npu-new"><wbr>npu</mark>.<wbr>synchronize'


def test_a_long_place_loses_its_first_folders_but_not_its_tooltip():
    place = "a_long_name_of_a_folder/" * 3 + "src/net.py:3"
    assert parts.brief_place(place).replace("<wbr>", "") == f'<span title="{place}">…/src/net.py:3</span>'
