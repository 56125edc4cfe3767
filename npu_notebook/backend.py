"""What the rest of the package may ask of a backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from npu_notebook.settings import Settings


@dataclass(frozen=True)
class Properties:
    """One device. A figure is None where neither torch_npu nor the catalogue gives it."""

    index: int
    name: str
    total_memory: int
    cube_core_num: int | None
    vector_core_num: int | None
    L2_cache_size: int | None
    other: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else torch_npu reports, such as `uuid`, as plain values."""

    @property
    def multi_processor_count(self) -> int | None:
        return self.vector_core_num or self.cube_core_num


@dataclass(frozen=True)
class Memory:
    """Bytes on one device."""

    used: int
    total: int
    peak: int | None = None


class Backend(Protocol):
    """Making one, and asking it for `properties` or `memory`, never registers or initialises a device."""

    name: str
    """`ascend`, `emulator` or `cpu`."""
    device_type: str
    """The type of torch device that CUDA devices become: `npu` or `cpu`."""
    emulated: bool
    """False only for the real chip."""
    settings: Settings

    def activate(self) -> tuple[str, ...]:
        """Make the device usable, and return what the user should be told. Raises BackendError."""

    def deactivate(self) -> None:
        """Hide the device as far as torch allows. Tensors already on it stay usable."""

    @property
    def module(self) -> Any:
        """`torch.npu`, or an object with its names. Only valid after `activate`."""

    def properties(self) -> list[Properties]:
        """Every visible device."""

    def memory(self) -> list[Memory | None]:
        """For every visible device, its memory now, or None where that cannot be read. Any thread may ask."""
