"""CUDA's environment variables and their Ascend counterparts."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    cuda: str
    ascend: str
    note: str = ""


VISIBLE_DEVICES = Variable(
    "CUDA_VISIBLE_DEVICES",
    "ASCEND_RT_VISIBLE_DEVICES",
    "Ascend reads the ids when the NPU is initialised. They must be in increasing order, with no spaces.",
)
ALLOCATOR = Variable(
    "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NPU_ALLOC_CONF", "torch_npu knows only some of CUDA's options."
)
VARIABLES = {
    variable.cuda: variable
    for variable in (VISIBLE_DEVICES, ALLOCATOR, Variable("CUDA_LAUNCH_BLOCKING", "ASCEND_LAUNCH_BLOCKING"))
}

ANY_ALLOCATOR = "PYTORCH_ALLOC_CONF"
"""Newer torch reads this for every device, unless CUDA's own is set. Newer torch_npu refuses it beside its own."""

# The options that every tested torch_npu accepts. It refuses to start with one that it does not know.
_ALLOCATOR_OPTIONS = ("expandable_segments", "garbage_collection_threshold", "max_split_size_mb")
_NOT_WITH_EXPANDABLE_SEGMENTS = ("garbage_collection_threshold", "max_split_size_mb")
# torch itself reads CUDA's variable for every device. Without CUDA it raises at an option that is not among these.
_TORCH_OPTIONS = (*_ALLOCATOR_OPTIONS, "max_non_split_rounding_mb", "roundup_power2_divisions")


def translate_value(variable: Variable, value: str) -> tuple[str | None, str]:
    """The value for the Ascend variable (None if there can be none), and how its meaning differs ('' if not at all)."""
    if variable is VISIBLE_DEVICES:
        return _visible_devices(value)
    if variable is ALLOCATOR:
        return _allocator_options(value)
    return value, ""


def within_mask(own: str, wanted: str | None) -> str:
    """The devices of the user's own mask at the places that a translated mask names. All, if one is not there."""
    if wanted == "-1":
        return wanted
    ids, places = own.split(","), [int(word) for word in wanted.split(",")] if wanted else []
    return ",".join(ids[place] for place in places) if places and places[-1] < len(ids) else own


def readable_by_torch(value: str) -> str:
    """CUDA's allocator setting, without the options that only a CUDA build of torch knows."""
    written = _split_options(value)
    kept = [option for option in written if option.partition(":")[0] in _TORCH_OPTIONS]
    return value if kept == written else ",".join(kept)


def _split_options(value: str) -> list[str]:
    return [option.replace(" ", "") for option in re.split(r",(?![^\[]*\])", value) if option.strip()]


def _visible_devices(value: str) -> tuple[str | None, str]:
    words = [word.strip() for word in value.split(",") if word.strip()]
    if not all(re.fullmatch(r"-?[0-9]{1,9}", word) for word in words):
        return None, f"NPUs can be selected only by number. Set {VISIBLE_DEVICES.ascend} yourself."
    ids = [int(word) for word in words]
    ids = ids[: next((place for place, number in enumerate(ids) if number < 0), len(ids))]  # as CUDA reads it
    if not ids:
        return "-1", ""
    ordered = sorted(set(ids))
    return ",".join(map(str, ordered)), "" if ordered == ids else (
        "Ascend needs the ids in increasing order, so the order changes."
    )


def _allocator_options(value: str) -> tuple[str | None, str]:
    written = _split_options(value)
    options = {option.partition(":")[0]: option for option in written}  # the last of a name wins, as on CUDA
    foreign = [options.pop(name) for name in list(options) if name not in _ALLOCATOR_OPTIONS]
    clashing = []
    if "expandable_segments:True" in options.values():
        clashing = [options.pop(name) for name in _NOT_WITH_EXPANDABLE_SEGMENTS if name in options]
    reasons = {"as CUDA's own": foreign, "because torch_npu refuses it with expandable_segments": clashing}
    difference = " ".join(f"Left out, {why}: {', '.join(dropped)}." for why, dropped in reasons.items() if dropped)
    return ",".join(options.values()) or None, difference
