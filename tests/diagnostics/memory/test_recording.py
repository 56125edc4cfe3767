import json

import pytest
import torch

import npu_notebook
from npu_notebook.diagnostics.memory.result import MemoryResult
from tests.support import processes
from tests.support.notebook import with_transfer

MIB = 1 << 20
LARGE = 'large = torch.empty(30 * MIB - 32, dtype=torch.uint8, device="cuda")'


def block(mib, device="cuda"):
    """It takes exactly this much, with its padding."""
    return torch.empty(mib * MIB - 32, dtype=torch.uint8, device=device)


@pytest.mark.transfer
@pytest.mark.both_backends
def test_only_what_was_alive_at_the_peak_is_listed_under_its_line():
    earlier = block(12)
    with npu_notebook.memory() as result:
        block(14)
        large = torch.empty(30 * MIB - 32, dtype=torch.uint8, device="cuda")
        del large
        later = block(16)
    rows = result.frame[["source", "bytes"]].to_numpy().tolist()
    assert rows == [[LARGE, 30 * MIB], ["(made before the recording)", 12 * MIB]]
    assert result.peak == 42 * MIB
    assert result.reserved == 56 * MIB
    del earlier, later


@pytest.mark.transfer
@pytest.mark.both_backends
def test_the_figures_are_those_of_the_fullest_device():
    with npu_notebook.memory() as result:
        kept = block(12, "cuda:0"), block(20, "cuda:1")
    assert (result.fullest.device, result.peak) == (str(kept[1].device), 20 * MIB)
    assert set(result.frame["device"]) == {"npu:0", "npu:1"}


@pytest.mark.transfer
@pytest.mark.both_backends
def test_a_frozen_model_that_is_gone_by_the_end_still_counts_as_parameters():
    with npu_notebook.memory() as result:
        torch.nn.Linear(512, 512, bias=False, device="cuda").requires_grad_(False)
    assert result.fullest.by_kind["parameter"] >= MIB


@pytest.mark.transfer(memory="40GiB", shapes_only=True)
def test_counting_goes_on_past_the_capacity_and_names_the_chips_that_would_do():
    with npu_notebook.memory() as result:
        block(62 * 1024)
    assert (result.fits, result.shortfall) == (False, 22 * 1024 * MIB)
    assert {name[:9] for name in result.chips} == {"Ascend950"}
    with pytest.raises(torch.OutOfMemoryError):
        block(62 * 1024)


@pytest.mark.transfer(memory="100MiB")
def test_gaps_between_blocks_can_be_why_it_does_not_fit():
    with npu_notebook.memory() as result:
        block(60)
        kept = block(2)
        block(70)
    assert (result.peak, result.fits) == (kept.numel() + 32 + 70 * MIB, False)
    assert result.savings[0].name == "expandable segments"


@pytest.mark.parametrize(("mib", "nearly_full"), [(88, False), (92, True)])
@pytest.mark.transfer(memory="100MiB")
def test_a_peak_within_a_tenth_of_the_capacity_is_flagged(mib, nearly_full):
    with npu_notebook.memory() as result:
        block(mib)
    assert (result.fits, result.nearly_full) == (True, nearly_full)


@pytest.mark.transfer
@pytest.mark.both_backends
def test_an_earlier_peak_does_not_count():
    block(30)
    torch.cuda.empty_cache()
    with npu_notebook.memory() as result:
        block(12)
    assert result.peak == 12 * MIB


@pytest.mark.transfer
def test_a_block_that_fails_is_not_said_to_fit():
    with pytest.raises(ZeroDivisionError), npu_notebook.memory() as result:
        block(2).numel() / 0
    assert result.fits is None


@pytest.mark.transfer
def test_a_block_that_uses_no_device_is_not_said_to_fit():
    with npu_notebook.memory() as result:
        torch.ones(4)
    assert result.fits is None


@pytest.mark.transfer
@pytest.mark.ascend
def test_on_the_chip_an_error_that_the_program_catches_means_that_it_does_not_fit():
    with npu_notebook.memory() as result, pytest.raises(torch.OutOfMemoryError):
        block(1 << 20)
    assert (result.fits, result.fullest.refused) == (False, MIB << 20)


@pytest.mark.transfer
def test_a_recording_inside_another_has_its_own_peak():
    with npu_notebook.memory() as outer:
        block(30)
        with npu_notebook.memory() as inner:
            block(12)
    assert (outer.peak, inner.peak) == (30 * MIB, 12 * MIB)


@pytest.mark.transfer(memory="32GiB", shapes_only=True)
def test_each_saving_is_about_what_the_change_then_saves():
    def peak_of(dtype, batch):
        with npu_notebook.memory() as result:
            model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, bias=False) for _ in range(40))).to("cuda", dtype)
            optimizer = torch.optim.SGD(model.parameters())
            for _ in range(2):
                model(torch.ones(batch, 4096, device="cuda", dtype=dtype)).sum().backward()
                optimizer.step()
        return result

    full = peak_of(torch.float32, 8192)
    promised = {saving.name: saving.bytes for saving in full.savings}
    assert promised["batch size"] == pytest.approx(full.peak - peak_of(torch.float32, 4096).peak, rel=0.1)
    small = peak_of(torch.float32, 8)
    promised = {saving.name: saving.bytes for saving in small.savings}
    assert promised["bfloat16"] == pytest.approx(small.peak - peak_of(torch.bfloat16, 8).peak, rel=0.1)


@pytest.mark.isolated
@pytest.mark.slow
def test_ranks_are_recorded_each_on_its_own():
    notebook = with_transfer()
    view = notebook.run(
        "%%npu_memory\n%%npu_distributed\nimport os\n"
        "x = torch.empty((12 + 2 * int(os.environ['RANK']) << 20) - 32, dtype=torch.uint8, device='cuda')"
    )
    found = [(usage.rank, usage.device, usage.peak, usage.fits) for usage in view.result.usages]
    assert found == [(0, "npu:0", 12 * MIB, True), (1, "npu:1", 14 * MIB, True)]


@pytest.mark.parametrize(("ending", "fits"), [("", True), ("raise SystemExit(3)", None)], ids=["finishes", "fails"])
@pytest.mark.both_backends
def test_the_command_writes_a_report_that_reads_back(ending, fits, backend, tmp_path):
    script, report = tmp_path / "job.py", tmp_path / "memory.json"
    script.write_text(f"import torch\nx = torch.empty((12 << 20) - 32, dtype=torch.uint8, device='cuda')\n{ending}")
    done = processes.command("run", "--backend", backend, "--memory-report", report, script, check=False)
    assert "peak 12 MiB" in done.stderr
    result = MemoryResult.from_json(report.read_text())
    assert (result.peak, result.fits, result.frame["line"].tolist()) == (12 * MIB, fits, [2])


def test_a_report_of_another_version_is_refused():
    with pytest.raises(npu_notebook.InputError, match="version 2"):
        MemoryResult.from_json(json.dumps({"version": 2}))


@pytest.mark.isolated
def test_a_second_recording_has_its_own_peak_though_nothing_initialised_the_device():
    npu_notebook.enable(memory="20MiB")
    for mib in (30, 12):
        with npu_notebook.memory() as result:
            block(mib)
    assert (result.peak, result.shortfall) == (12 * MIB, 0)


@pytest.mark.transfer(memory="32GiB", shapes_only=True)
def test_a_chip_without_bfloat16_is_not_named_after_a_run_that_may_use_it():
    with npu_notebook.memory() as result:
        block(40 * 1024)
    assert "Ascend910B2" in result.chips
    assert "Ascend310P3" not in result.chips


@pytest.mark.transfer(shapes_only=True)
def test_a_smaller_batch_also_saves_the_gradients_of_activations():
    def run(batch):
        with npu_notebook.memory() as result:
            logits = torch.nn.Linear(64, 32000).cuda()(torch.ones(batch, 64, device="cuda"))
            torch.nn.functional.cross_entropy(logits, torch.zeros(batch, dtype=torch.long, device="cuda")).backward()
        return result

    full = run(8192)
    promised = {saving.name: saving.bytes for saving in full.savings}
    assert promised["batch size"] == pytest.approx(full.peak - run(4096).peak, rel=0.05)
