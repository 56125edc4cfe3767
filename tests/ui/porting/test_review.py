import ipywidgets
import pytest

import npu_notebook
from npu_notebook.ui.porting.widget import PortWithReview


@pytest.mark.parametrize("label", ["Write copies to", "Edit in place"])
def test_a_double_click_writes_once_and_says_so(label, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("import torch\nx = torch.ones(1).cuda()\n")
    view = PortWithReview(npu_notebook.port("train.py"))
    review = view.widget()
    buttons = {each.description: each for each in review.children[-2].children if isinstance(each, ipywidgets.Button)}
    buttons[label].click()
    written = view.port
    buttons[label].click()
    assert view.port is written
    assert "Wrote " in review.message.value


@pytest.fixture
def review(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("import torch\nx = torch.ones(1).cuda()\ntorch.cuda.synchronize()\n")
    return PortWithReview(npu_notebook.port("train.py")).widget()


def press(review, label):
    next(each for each in review.children[-2].children if each.description == label).click()


def test_a_choice_made_after_writing_is_not_shown_as_written(review):
    press(review, "Write copies to")
    review.choices.children[0].children[0].value = False
    assert "Wrote" not in review.message.value
    assert "Write again" in review.message.value
    press(review, "Write copies to")
    assert "Wrote" in review.message.value


def test_after_editing_in_place_nothing_can_be_chosen_or_written_again(review):
    press(review, "Edit in place")
    boxes = [choice.children[0] for choice in review.choices.children]
    assert all(control.disabled for control in (*boxes, *review.children[-2].children))


def test_the_static_form_lists_the_skipped_edits(review):
    review.choices.children[0].children[0].value = False
    text = review.view.text()
    assert text.startswith("Port: 1 edit in 1 file, 1 skipped, 0 by hand")
    assert "train.py:2  .cuda → .npu" in text.partition("Skipped")[2]
    assert "train.py:2" in review.view.html().partition("Skipped")[2]


@pytest.mark.parametrize("style", ["ascend", "portable"])
def test_before_and_after_show_a_whole_call(style, tmp_path):
    calls = "x.cuda(device)", "x.cuda()", "x.cuda(non_blocking=True)"
    body = "".join(f"    {call}\n" for call in calls)
    (tmp_path / "a.py").write_text(f"import torch\ndef f(x, device=None):\n{body}f(torch.ones(1), 'cuda:0')")
    frame = npu_notebook.port(tmp_path, style=style).frame
    assert [text for text in (*frame["before"], *frame["after"]) if text.count("(") != text.count(")")] == []
