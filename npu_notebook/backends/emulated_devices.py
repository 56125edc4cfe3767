"""The devices that the emulator and the cpu backend imagine, from the settings and the catalogue."""

import os
import sys

from npu_notebook.backend import Properties
from npu_notebook.backends.ascend.visible import MASK, visible_ids
from npu_notebook.catalog.chips import CHIPS, GIB
from npu_notebook.catalog.launchers import DEVICE_OPTIONS, RANK_VARIABLES
from npu_notebook.catalog.options import MAX_DEVICES
from npu_notebook.handover import ANY_DEVICES_VARIABLE
from npu_notebook.settings import Settings

UNSOURCED_MEMORY = 32 * GIB


def capacity(settings: Settings) -> int:
    return settings.memory or CHIPS[settings.chip].memory or UNSOURCED_MEMORY


def present(settings: Settings, mask: str | None) -> int:
    if ANY_DEVICES_VARIABLE not in os.environ:
        return settings.devices
    counts = [os.environ.get(name, "") for name in RANK_VARIABLES] + DEVICE_OPTIONS.findall(" ".join(sys.orig_argv))
    asked = [int(each) for each in counts if each.isdecimal()]
    return min(
        max(settings.devices, *asked, *(each + 1 for each in visible_ids(mask or "", MAX_DEVICES)), 1), MAX_DEVICES
    )


def visible_count(settings: Settings) -> int:
    mask = os.environ.get(MASK)
    return len(visible_ids(mask, present(settings, mask)))


def properties(settings: Settings, index: int) -> Properties:
    chip = CHIPS[settings.chip]
    return Properties(index, chip.name, capacity(settings), chip.cube_cores, chip.vector_cores, chip.l2_bytes)


def notes(settings: Settings) -> tuple[str, ...]:
    if settings.memory or CHIPS[settings.chip].memory:
        return ()
    return (
        f"The memory size of {settings.chip} is not known, so {UNSOURCED_MEMORY // GIB} GiB is assumed. Use --memory "
        "to change it.",
    )


class DeviceProperties:
    """What torch_npu's `get_device_properties` returns."""

    major = minor = is_multi_gpu_board = is_integrated = max_threads_per_multi_processor = None
    warp_size = regs_per_multiprocessor = gcnArchName = None

    def __init__(self, known: Properties) -> None:
        self.name, self.total_memory, self.L2_cache_size = known.name, known.total_memory, known.L2_cache_size
        self.cube_core_num, self.vector_core_num = known.cube_core_num, known.vector_core_num
        self.multi_processor_count = known.multi_processor_count
        self.uuid = f"00000000-0000-0000-0000-{known.index + 1:012d}"

    def __repr__(self) -> str:
        return (
            f"_NPUDeviceProperties(name={self.name!r}, total_memory={self.total_memory >> 20}MB, "
            f"cube_core_num={self.cube_core_num}, vector_core_num={self.vector_core_num}, "
            f"L2_cache_size={(self.L2_cache_size or 0) >> 20}MB, emulated)"
        )
