import io
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import numpy
import psutil
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from safetensors.torch import save_file
from torch import save

import npu_notebook
from npu_notebook.backends.emulator.shapes import is_unknown

pytestmark = pytest.mark.isolated
REAL = b"a week of training"


def through_an_open_file(weights):
    with open("run/model.pt", "wb") as file:
        torch.save(weights, file)


def through_a_draft(weights):
    torch.save(weights, "draft")
    os.replace("draft", "run/model.pt")


def after_removing(weights):
    os.remove("run/model.pt")
    shutil.rmtree("run")


def array_of(weights):
    return weights["weight"].cpu().numpy()


SAVES = {
    "torch": lambda weights: torch.save(weights, "run/model.pt"),
    "imported-earlier": lambda weights: save(weights, Path("run/model.pt")),
    "safetensors": lambda weights: safetensors.torch.save_file(weights, "run/model.pt"),
    "safetensors-imported-earlier": lambda weights: save_file(weights, "run/model.pt"),
    "a-number": lambda weights: torch.save({"loss": weights["weight"].sum().item()}, "run/model.pt"),
    "numpy": lambda weights: numpy.save(Path("run/model.pt").open("wb"), weights["weight"].cpu().numpy()),  # noqa: SIM115
    "safetensors-numpy": lambda weights: safetensors.numpy.save_file({"w": array_of(weights)}, "run/model.pt"),
    "a-new-array": lambda weights: numpy.save("new", array_of(weights).copy()),
    "traced": lambda weights: torch.jit.trace(torch.nn.Linear(200, 200), torch.ones(1, 200)).save("run/model.pt"),
    "open-file": through_an_open_file,
    "draft": through_a_draft,
    "removal": after_removing,
}


def real_checkpoint():
    Path("run").mkdir()
    Path("run/model.pt").write_bytes(REAL)


@pytest.mark.parametrize("saving", SAVES.values(), ids=SAVES)
def test_an_older_checkpoint_survives_and_the_attempt_is_logged(saving):
    real_checkpoint()
    npu_notebook.enable(shapes_only=True)
    saving(torch.nn.Linear(512, 512).cuda().state_dict())
    assert [path.read_bytes() for path in Path().rglob("*") if path.is_file()] == [REAL]
    assert set(npu_notebook.calls()["argument"]) & {"not saved", "file kept"}


def test_weights_without_values_are_still_not_saved_after_off():
    real_checkpoint()
    with npu_notebook.transfer(shapes_only=True):
        model = torch.nn.Linear(512, 512)
    torch.save(model, "run/model.pt")
    assert Path("run/model.pt").read_bytes() == REAL
    assert "still exist" in npu_notebook.enable().notes[0]


def test_real_values_are_saved_whole_to_a_new_file():
    npu_notebook.enable()
    real = torch.full((5 << 20,), 3.0, device="cuda")
    npu_notebook.enable(shapes_only=True)
    torch.save(real, "new.pt")
    npu_notebook.disable()
    assert torch.load("new.pt", map_location="cpu").mean() == 3


def test_loading_does_not_read_the_weights():
    torch.save({"step": torch.tensor(7), "weights": [torch.ones(1 << 20) for _ in range(25)]}, "model.pt")
    npu_notebook.enable(shapes_only=True)
    before = psutil.Process().memory_info().rss
    with open("model.pt", "rb") as file:
        loaded = torch.load(file, map_location="cuda")
    assert psutil.Process().memory_info().rss - before < 30 << 20
    assert is_unknown(loaded["weights"][0])
    assert loaded["step"].item() == 7


def test_an_open_file_of_any_name_is_neither_emptied_nor_left_empty():
    Path("checkpoint").write_bytes(REAL)
    npu_notebook.enable(shapes_only=True)
    for name in ("checkpoint", "new.pt"):
        with open(name, "wb") as file:
            torch.save(torch.ones(512, 512), file)
    assert {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()} == {"checkpoint": REAL}


def append(name):
    with open(name, "a") as file:
        file.write("more")


def start_afresh(name):
    shutil.rmtree("run")
    os.makedirs("run")


CHANGES = {
    "text": lambda name: Path(name).write_text("new"),
    "append": append,
    "descriptor": lambda name: os.write(os.open(name, os.O_WRONLY | os.O_TRUNC), b"new"),
    "truncate": lambda name: os.truncate(name, 0),
    "unlink": lambda name: Path(name).unlink(),
    "move-away": lambda name: shutil.move(name, "elsewhere"),
    "move-its-folder": lambda name: os.rename("run", "old"),
    "copy-over": lambda name: shutil.copy2(__file__, name),
    "through-a-link": lambda name: (os.symlink(name, "link"), Path("link").write_text("new")),
    "numpy": lambda name: numpy.ones(2).tofile(name),
    "start-afresh": start_afresh,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_no_existing_file_is_changed_and_the_program_goes_on(change):
    os.mkdir("run")
    Path("run/metrics.json").write_bytes(REAL)
    npu_notebook.enable(shapes_only=True)
    change("run/metrics.json")
    assert Path("run/metrics.json").read_bytes() == REAL
    assert "file kept" in set(npu_notebook.calls()["argument"])


@pytest.mark.parametrize("opening", [lambda: io.FileIO("a", "w"), lambda: Path("a").open("r+")], ids=["raw", "r+"])  # noqa: SIM115
def test_what_cannot_be_skipped_is_refused_with_its_reason(opening):
    Path("a").write_bytes(REAL)
    npu_notebook.enable(shapes_only=True)
    with pytest.raises(PermissionError, match="shapes only"):
        opening()


def test_a_database_is_only_read():
    sqlite3.connect("a.db").execute("create table t (x)")
    npu_notebook.enable(shapes_only=True)
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        sqlite3.connect("a.db").execute("drop table t")


def test_the_programs_own_files_and_those_after_off_can_be_changed():
    Path("old").write_bytes(REAL)
    with npu_notebook.transfer(shapes_only=True):
        Path("new").write_text("a")
        append("new")
        os.rename("new", "newer")
        with tempfile.TemporaryDirectory() as folder:
            torch.save(torch.ones(2), f"{folder}/a.pt")
    Path("old").write_text("b")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old": "b", "newer": "amore"}
    assert not os.path.exists(folder)


def test_reading_a_copy_of_what_was_not_saved_names_the_cause():
    npu_notebook.enable(shapes_only=True)
    torch.save(torch.ones(512, 512), "last.pt")
    shutil.copy("last.pt", "best.pt")
    with pytest.raises(FileNotFoundError, match="shapes only"):
        torch.load("best.pt")


def test_an_earlier_model_keeps_its_weights_when_it_is_moved():
    model = torch.nn.Linear(200, 200)
    before = model.weight.detach().clone()
    with npu_notebook.transfer(shapes_only=True):
        model.cuda().cpu()
    assert torch.equal(model.weight, before)


def by_hand(model, optimizer):
    for parameter in model.parameters():
        parameter.data = parameter.data - parameter.grad
    model[1].running_mean = model[1].running_mean + model[0].weight.sum()


def in_a_row(model, optimizer):
    model[0].weight.data[0] = 0


@pytest.mark.parametrize(
    "update",
    [
        lambda model, optimizer: optimizer.step(),
        by_hand,
        in_a_row,
        lambda model, optimizer: (optimizer.step(), model.cpu().cuda()),
    ],
    ids=["optimizer", "by-hand", "one-row", "then-moved"],
)
def test_training_with_shapes_only_leaves_an_earlier_model_as_it_was(update):
    npu_notebook.enable()

    def train(with_detour):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.BatchNorm1d(256)).cuda()
        optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(8, 256).cuda()
        for is_detour in (False, True, False) if with_detour else (False, False):
            npu_notebook.enable(shapes_only=is_detour)
            optimizer.zero_grad()
            model(batch).sin().sum().backward()
            update(model, optimizer) if is_detour else optimizer.step()
        return model.state_dict()

    torch.testing.assert_close(train(True), train(False), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_a_tensor_on_a_read_only_file_is_left_alone():
    numpy.save("labels.npy", numpy.arange(100))
    labels = torch.from_numpy(numpy.load("labels.npy", mmap_mode="r"))
    with npu_notebook.transfer(shapes_only=True):
        pass
    assert labels.sum() == 4950
