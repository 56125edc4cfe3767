import pytest

from tests.support.notebook import with_transfer

pytestmark = pytest.mark.isolated

TRAIN = """model = torch.nn.Linear(2048, 2048).cuda()
loss = model(torch.ones(4096, 2048, device="cuda")).sum()  # <b>
loss.backward()"""


def test_a_cell_that_does_not_fit_says_by_how_much_and_what_would_help():
    view = with_transfer("--memory 64MiB --shapes-only").run(f"%%npu_memory\n{TRAIN}")
    assert view.text().startswith("Memory: does not fit, peak ")
    for words in ("[emulated, shapes only]", "too much. It would fit on", "bfloat16", "cell 2, line 2", "lower bound"):
        assert words in view.text()
    assert "# &lt;b&gt;" in view.html()


def test_the_view_follows_an_out_of_memory_error():
    notebook = with_transfer("--memory 64MiB --shapes-only")
    assert "out of memory" in str(notebook.attempt(TRAIN).error_in_exec)
    assert "ran out of memory when 34 MiB more was requested" in notebook.shown
    assert "parameter 16.0 MiB" in notebook.shown


def test_after_an_error_the_peak_includes_tensors_that_the_error_freed():
    notebook = with_transfer("--memory 256MiB")
    notebook.attempt("blocks = [torch.empty(16 << 20, device='cuda') for _ in range(5)]")
    assert "peak 192 MiB of 256 MiB" in notebook.shown
    assert "198 MiB" not in notebook.shown.partition("Memory:")[2]


def test_a_nearly_full_device_is_not_shown_as_a_plain_fit():
    view = with_transfer("--memory 100MiB").run("%%npu_memory\nx = torch.empty(23 << 20, device='cuda')")
    assert view.text().startswith("Memory: may not fit")


def test_the_banner_and_other_views_say_shapes_only():
    notebook = with_transfer("--shapes-only")
    for cell in ("%npu_transfer", "%npu_devices", "%npu_tensors", "%%npu_profile\ntorch.ones(1).cuda()"):
        view = notebook.run(cell)
        assert "shapes only" in view.text().partition("\n")[0], cell
        assert ">shapes only<" in view.html(), cell
