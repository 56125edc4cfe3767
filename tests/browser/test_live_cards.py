"""The live cards: what a save keeps, and what starts and ends their thread."""

import json
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow
# The kernel itself says whether it samples, in a file, so that no test has to run a cell to find out.
START = """%load_ext npu_notebook
%npu_transfer on --devices 2
import os, threading, time, torch

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.05)

def report():
    while True:
        threads = [each for each in threading.enumerate() if each.name == "npu_notebook-monitor"]
        with open("sampling", "w") as file:
            file.write(str(len(threads)))
        time.sleep(0.05)

threading.Thread(target=report, daemon=True).start()"""
LIVE = "%npu_devices --live"
GROW = "big = torch.ones(1 << 20, device='cuda')"
GROW_IN_STEPS = """def grow():
    global big
    for step in range(1, 5):
        wait_for(str(step))
        big = torch.ones(step << 20, device="cuda")

threading.Thread(target=grow).start()"""


def first_card(notebook):
    return notebook.page.locator(".npu-live .npu-card").first


def expect_threads(notebook, folder, count):
    for _ in range(900):
        if (folder / "sampling").read_text() == str(count):
            return
        notebook.page.wait_for_timeout(100)
    pytest.fail(f"The number of sampling threads did not become {count}.")


def select(notebook, index):
    notebook.cells.nth(index).locator(".jp-InputPrompt").click()


def drag(notebook, index, onto):
    page = notebook.page
    start, end = (notebook.cells.nth(each).locator(".jp-InputPrompt").bounding_box() for each in (index, onto))
    page.mouse.move(start["x"] + 30, start["y"] + 10)
    page.mouse.down()
    page.mouse.move(start["x"] + 30, start["y"] - 20, steps=3)
    expect(page.locator(".lm-mod-drag-image")).to_be_attached()
    page.mouse.move(end["x"] + 30, end["y"] + 20, steps=3)
    expect(notebook.cells.nth(onto)).to_contain_class("jp-mod-dropTarget")
    page.mouse.up()


def test_cards_saved_while_they_run_come_back_with_their_last_state(open_notebook, tmp_path):
    notebook = open_notebook(START, LIVE, f"%%capture captured\n{GROW}\nwait_for('seen')", "len(captured.outputs)")
    notebook.run(0)
    live = notebook.run(1)
    notebook.start(2)
    expect(live.locator(".npu-snapshot")).to_contain_text("4.0 MiB of 29.5 GiB used")
    (tmp_path / "seen").touch()
    expect(notebook.run(3).locator(".jp-OutputArea-output")).to_have_text("0")
    notebook.save()
    assert [len(cell["outputs"]) for cell in json.loads((tmp_path / "a.ipynb").read_text())["cells"][1:]] == [2, 0, 1]

    notebook.restart()
    expect(live).to_contain_text("emulator backend, stopped", use_inner_text=True)
    notebook.reload()
    expect(live).to_contain_text("emulator backend, stopped", use_inner_text=True)
    expect(live.locator(".npu-card").first).to_contain_text("4.0 MiB of 29.5 GiB used", use_inner_text=True)
    assert live.locator("polyline").first.evaluate("line => line.getBBox().height") > 30
    expect(live.get_by_text("model not found")).to_be_attached()
    expect(live.get_by_text("model not found")).to_be_hidden()


def test_cards_above_a_loop_follow_it_and_stop_answers_at_once(open_notebook, tmp_path):
    loop = f"{LIVE}\n{GROW}\nwait_for('a')\ndel big\nwait_for('b')\ntorch.cuda.reset_peak_memory_stats()\nwait_for('c')"
    notebook = open_notebook(START, loop)
    notebook.run(0)
    cell = notebook.start(1)
    memory = first_card(notebook).locator(".npu-memory")
    expect(memory).to_contain_text("4.0 MiB of 29.5 GiB used")
    (tmp_path / "a").touch()
    expect(memory).to_have_text("0 B of 29.5 GiB used, peak 4.0 MiB")
    (tmp_path / "b").touch()
    expect(memory).to_have_text("0 B of 29.5 GiB used")

    state = cell.locator(".npu-live .npu-grow")
    cell.get_by_role("button", name="Stop").dblclick()
    expect(state).to_have_text("The cards will stop when the running cell ends.", use_inner_text=True)
    (tmp_path / "c").touch()
    expect(state).to_have_text(re.compile(r"^\s*Stopped\."), use_inner_text=True)
    expect_threads(notebook, tmp_path, 0)


def test_cards_go_on_wherever_their_cell_is_moved(open_notebook, tmp_path):
    notebook = open_notebook(START, LIVE, GROW_IN_STEPS)
    notebook.page.set_viewport_size({"width": 1180, "height": 1500})
    for index in range(3):
        notebook.run(index)

    def expect_cards_to_work_in(index, step):
        card = notebook.cells.nth(index).locator(".npu-live .npu-card").first
        expect(card).to_be_visible()
        (tmp_path / str(step)).touch()
        expect(card).to_contain_text(f"{4 * step}.0 MiB of 29.5 GiB used")

    select(notebook, 1)
    notebook.command("notebook:move-cell-down")
    expect_cards_to_work_in(2, step=1)
    notebook.command("notebook:move-cell-up")
    expect_cards_to_work_in(1, step=2)

    drag(notebook, 1, onto=0)
    expect_cards_to_work_in(0, step=3)
    expect(notebook.cells.first.locator(".npu-snapshot")).to_contain_text("12.0 MiB of 29.5 GiB used")

    select(notebook, 0)
    notebook.command("notebook:cut-cell")
    notebook.command("notebook:paste-cell-below")
    expect_cards_to_work_in(1, step=4)


def test_cards_go_on_after_a_reload_while_a_cell_runs(open_notebook, tmp_path):
    notebook = open_notebook(START, LIVE, f"wait_for('reloaded')\n{GROW}")
    notebook.run(0), notebook.run(1), notebook.start(2)
    expect(first_card(notebook)).to_be_visible()
    notebook.save()
    notebook.page.on("dialog", lambda dialog: dialog.accept())
    notebook.page.goto(notebook.address.format(notebook.name))
    expect(notebook.cells.nth(1)).to_contain_text("Live devices")
    (tmp_path / "reloaded").touch()
    expect(first_card(notebook)).to_contain_text("4.0 MiB of 29.5 GiB used")
    expect(notebook.page.get_by_role("button", name="Stop", exact=True)).to_have_attribute(
        "title", "Stop updating the cards"
    )
    expect_threads(notebook, tmp_path, 1)


def test_refresh_and_live_cards_follow_a_change_of_chip_and_count(open_notebook):
    notebook = open_notebook(START, "%npu_devices", LIVE, "%npu_transfer on --devices 1 --chip Ascend310P3")
    _, devices, live, _ = map(notebook.run, range(4))
    devices.get_by_role("button", name="Refresh").click()
    expect(devices.locator("option")).to_have_text([re.compile("Ascend310P3")])
    for cell in (devices, live):
        expect(cell.locator(".npu-widget .npu-card")).to_have_text([re.compile("Ascend310P3")])
        expect(cell.locator(".npu-widget .npu-heading")).to_contain_text("1 device,")
        expect(cell.locator(".npu-snapshot .npu-card")).to_have_text([re.compile("Ascend310P3")])
