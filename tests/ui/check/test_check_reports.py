import pytest

from npu_notebook import InputError
from npu_notebook.checking.result import CheckResult, Finding, Unchecked, merged
from npu_notebook.places import Place
from npu_notebook.ui import formats
from npu_notebook.ui.check.options import REPORTS
from npu_notebook.ui.check.view import CheckView

MARKUP = "<img src=x> [a](b) @someone"


def note(line, severity="note", what="It waits."):
    return Finding(severity, "run", Place(None, "a.py", line), "x = `1` <b>", what, "Use `y`.")


def view_of(*findings, port="same"):
    unchecked = (Unchecked("lines", "These never ran.", tuple(Place(None, "a.py", line) for line in range(1, 30))),)
    return CheckView(CheckResult("a.py", findings, unchecked, port, True, "Ascend910B4"))


def test_notes_with_one_cause_become_one_below_the_blockers():
    found = merged([note(1), note(2), note(3, "blocker")])
    assert [(each.severity, each.count, len(each.also)) for each in found] == [("blocker", 1, 0), ("note", 2, 1)]


def test_the_verdict_says_that_the_transfer_must_stay_on():
    assert view_of(port="differs").text().startswith("Check: ready, with the transfer on")


def test_the_users_text_stays_text_in_a_page(tmp_path):
    page = formats.save(view_of(note(1, what=MARKUP)), tmp_path / "r.html", REPORTS).read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


def test_the_users_text_stays_text_in_markdown():
    text = view_of(note(1, what=MARKUP)).saved("markdown")
    assert "`<img` `src=x>` `[a](b)` `@someone`" in text
    assert "`` x = `1` <b> ``" in text


@pytest.mark.parametrize("name", ["r.md", "r.html"])
def test_a_report_lists_every_line_that_the_screen_cuts(name, tmp_path):
    assert "a.py:29" not in view_of().text()
    assert "a.py:29" in formats.save(view_of(), tmp_path / name, REPORTS).read_text()


def test_a_report_of_no_known_format_is_refused():
    with pytest.raises(InputError, match=r"\.md"):
        formats.format_of("r.pdf", REPORTS)
