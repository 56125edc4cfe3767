import io

import pytest

from npu_notebook import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """What a stream holds after one update at each of the given times."""

    def show(stream, times, in_notebook=False, total=9):
        now = 0
        monkeypatch.setattr(progress, "monotonic", lambda: now)
        monkeypatch.setenv("TERM", "xterm")
        display = progress.Progress("Reading [files]", stream, in_notebook)
        for done, time in enumerate(times, 1):
            now = time
            display.update(done, total)
        display.close()
        return stream.getvalue()

    return show


@pytest.mark.parametrize(
    ("stream", "in_notebook"),
    [(io.StringIO, False), (io.StringIO, True), (Terminal, False)],
    ids=["log", "notebook", "terminal"],
)
def test_short_work_shows_nothing(stream, in_notebook, shown):
    assert shown(stream(), [0.1, 0.4], in_notebook) == ""


def test_a_log_gets_one_plain_line(shown):
    assert shown(io.StringIO(), [1, 2, 3, 7]) == "Reading [files] 1/9 0:00:01\n"


def test_work_with_no_total_shows_its_time(shown):
    assert shown(io.StringIO(), [2], total=None) == "Reading [files] 0:00:02\n"


def test_a_notebook_gets_one_line_that_is_redrawn_and_then_cleared(shown):
    lines = shown(io.StringIO(), [1, 2], in_notebook=True).split("\r")
    assert [line.strip(" ") for line in lines] == ["Reading [files] 1/9 0:00:01", "Reading [files] 2/9 0:00:02", "", ""]


def test_a_terminal_gets_a_bar_that_is_erased_at_the_end(shown):
    text = shown(Terminal(), [1, 2])
    assert "━" in text
    assert text.endswith("\x1b[2K")


def test_standard_output_stays_the_programs_own(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.show_progress("Working") as display:
        display.update()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("Working")
