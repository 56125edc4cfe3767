"""What would lower a peak, and which chips would hold it."""

from dataclasses import dataclass

from npu_notebook.catalog.chips import CHIPS
from npu_notebook.diagnostics.memory.usage import Usage

_WORTH_SAYING = 0.02  # of the peak


@dataclass(frozen=True)
class Saving:
    name: str
    bytes: int
    """The most that it takes off this peak. Another moment may then become the peak."""
    how: str


def savings(usage: Usage) -> tuple[Saving, ...]:
    """The largest first."""
    kinds, model = usage.by_kind, usage.model_bytes
    state = model["gradient"] + kinds["optimizer"]
    rows = {
        "checkpointing": (
            kinds["activation"] if kinds["gradient"] or state else 0,
            "Use torch.utils.checkpoint, or model.gradient_checkpointing_enable(). Backward then recomputes "
            "most activations.",
        ),
        "batch size": (
            (kinds["activation"] + model.get("backward", 0)) // 2,
            "Halve the batch size or the sequence length. In training, use gradient accumulation to keep the total "
            "batch size.",
        ),
        "bfloat16": (model["float32"] // 2, "Keep parameters and their state in bfloat16, not float32."),
        "sharding": (
            (kinds["parameter"] + state) * 7 // 8,
            "Shard parameters, gradients and optimizer state over eight devices, with FSDP or ZeRO-3.",
        ),
        "LoRA": (state, "Train a small adapter. Frozen parameters need no gradient and no optimizer state."),
        "expandable segments": (
            usage.reserved - usage.peak if usage.fits is False else 0,
            "Restart with PYTORCH_NPU_ALLOC_CONF=expandable_segments:True, so that the gaps between blocks are used.",
        ),
    }
    chip = CHIPS.get(usage.chip)
    left_out = {*usage.uses, *(() if chip is None or chip.bfloat16 else ("bfloat16",))}
    found = [Saving(name, *row) for name, row in rows.items() if name not in left_out]
    worthwhile = [saving for saving in found if saving.bytes > _WORTH_SAYING * usage.peak]
    return tuple(sorted(worthwhile, key=lambda saving: -saving.bytes))


def chips_that_hold(usage: Usage) -> tuple[str, ...]:
    """After a run that stopped early the need is not known, so none is named.

    Not every dtype of a run is known, so a chip without bfloat16 is named only after a run on such a chip.
    """
    if not usage.finished or usage.refused is not None:
        return ()
    may_use_bfloat16 = usage.chip not in CHIPS or CHIPS[usage.chip].bfloat16
    able = [chip for chip in CHIPS.values() if chip.bfloat16 or not may_use_bfloat16]
    return tuple(chip.name for chip in able if chip.memory and chip.memory >= usage.needed)
