"""Where each tensor, module and optimizer of a namespace lives."""

from __future__ import annotations

import collections
import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from npu_notebook.calllog.cells import running_shell
from npu_notebook.diagnostics.contents import MAX_DEPTH, MAX_ITEMS, MAX_VALUES, SHORT, contents, unregistered_tensors
from npu_notebook.errors import InputError

if TYPE_CHECKING:
    import pandas

COLUMNS = ("name", "type", "device", "dtype", "shape", "bytes", "note")
MAX_ROWS = 20
"""Of one container. More are folded into one row for each device."""
_NAMED_PARTS = 3
_NOT_MOVED = (
    ".to() and .cuda() do not move a plain attribute: {}. "
    "Use register_buffer for a tensor, and nn.ModuleList or nn.ModuleDict for layers."
)


class _Row(NamedTuple):
    name: str
    type: str
    device: str
    dtype: str
    shape: str
    bytes: int
    note: str = ""
    members: tuple[str, ...] = ()
    """The names of the rows that were folded into this one."""


def tensors(namespace: Mapping[str, Any] | None = None) -> pandas.DataFrame:
    """Return a DataFrame with the device of each tensor, module and optimizer. It skips names that start with `_`.

    Args:
        namespace: The variables to look in, such as `globals()`. By default, those of the notebook or of the caller.
    """
    if namespace is None:
        shell, caller = running_shell(), sys._getframe(1)
        namespace = user_variables(shell) if shell else {**caller.f_globals, **caller.f_locals}
    elif not isinstance(namespace, Mapping):
        raise InputError(f"A {type(namespace).__name__} is not a namespace. Give a dict, such as globals().")
    return locate({name: value for name, value in list(namespace.items()) if not str(name).startswith("_")})


def user_variables(shell: Any) -> dict[str, Any]:
    return {name: value for name, value in shell.user_ns.items() if name not in ("In", "Out")}


def locate(values: Mapping[str, Any]) -> pandas.DataFrame:
    import pandas

    rows, not_read = [], []
    if "torch" in sys.modules:  # or there can be no tensor
        for name, value in values.items():
            walk = _Walk()
            rows += [row[: len(COLUMNS)] for row in walk.rows(str(name), value, 0)]
            not_read += walk.not_read[:1]
    frame = pandas.DataFrame(rows, columns=COLUMNS).astype({"bytes": "int64"})
    frame.attrs["not_read"] = not_read
    return frame


class _Walk:
    """Through one variable. A container that it holds twice is read once."""

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.values = 0
        self.not_read: list[str] = []
        """Where it stopped looking, with no row that says so."""

    def rows(self, path: str, value: Any, depth: int) -> list[_Row]:
        self.values += 1
        if row := _row(path, value):
            return [row]
        if id(value) in self.seen or not (held := contents(value)):
            return []
        if depth >= MAX_DEPTH:
            self.not_read.append(path)
            return []
        self.seen.add(id(value))
        rows, read = [], 0
        for step, item in held[:MAX_ITEMS]:
            if self.values > MAX_VALUES and len(held) > SHORT:
                break
            rows += self.rows(path + step, item, depth + 1)
            read += 1
        name, kind = f"{path}[…]", type(value).__name__
        if len(rows) > MAX_ROWS:
            rows = _folded(name, kind, rows)
        if read < len(held) and (rows or not read):
            rows.append(_Row(name, kind, "", "", "", 0, f"Only the first {read:,} items were read."))
        elif read < len(held):
            self.not_read.append(f"{path}[{read}:]")
        return rows


def _folded(name: str, kind: str, rows: list[_Row]) -> list[_Row]:
    by_device = collections.defaultdict(list)
    for row in rows:
        by_device[row.device].append(row)
    folded = []
    for device, group in by_device.items():
        if len(group) == 1 or not device:
            folded.append(group[0])
            continue
        members = tuple(member for row in group for member in row.members or [row.name])
        dtypes = ", ".join(sorted({dtype for row in group for dtype in row.dtype.split(", ")}))
        total = sum(row.bytes for row in group)
        folded.append(_Row(name, kind, device, dtypes, f"{len(members):,} items", total, _some(members), members))
    return folded


def _row(path: str, value: Any) -> _Row | None:
    import torch

    kind = type(value)
    if issubclass(kind, torch.Tensor):
        return _Row(path, kind.__name__, str(value.device), _dtype(value), _shape(value), _bytes(value))
    plain = {}
    if issubclass(kind, torch.nn.Module):
        plain = unregistered_tensors(value)
        parts = counted = dict(itertools.chain(value.named_parameters(), value.named_buffers())) | plain
        parameters = list(value.parameters())
    elif issubclass(kind, torch.optim.Optimizer):
        parameters = [parameter for group in value.param_groups for parameter in group["params"]]
        counted = {
            f"{key} of parameter {index}": item
            for index, parameter in enumerate(parameters)
            for key, item in value.state.get(parameter, {}).items()
            if isinstance(item, torch.Tensor) and key != "step"  # which torch keeps on the CPU
        }
        parts = {f"parameter {index}": parameter for index, parameter in enumerate(parameters)} | counted
    else:
        return None
    by_device = collections.defaultdict(list)
    for name, part in parts.items():
        by_device[str(part.device)].append(name)
    dtypes = ", ".join(sorted({_dtype(part) for part in parts.values()}))
    size = sum(parameter.numel() for parameter in parameters if not torch.nn.parameter.is_lazy(parameter))
    total = sum(map(_bytes, counted.values()))
    note = ""
    if len(by_device) > 1:
        note = "Split across devices. " + "; ".join(f"{each}: {_some(by_device[each])}" for each in sorted(by_device))
        if left_behind := [name for name in by_device.get("cpu", ()) if name in plain]:
            note += "\n" + _NOT_MOVED.format(_some(left_behind))
    return _Row(path, kind.__name__, ", ".join(sorted(by_device)), dtypes, f"{size:,} parameters", total, note)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_PARTS
    return ", ".join(names[:_NAMED_PARTS]) + (f" and {more:,} more" if more > 0 else "")


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _shape(tensor: Any) -> str:
    import torch

    if torch.nn.parameter.is_lazy(tensor):
        return "not made yet"
    return "nested" if tensor.is_nested else str(tuple(tensor.shape))


def _bytes(tensor: Any) -> int:
    import torch

    if torch.nn.parameter.is_lazy(tensor):
        return 0
    if tensor.is_sparse:
        return _bytes(tensor._values()) + _bytes(tensor._indices())
    stored = tensor if tensor.layout in (torch.strided, torch.jagged, torch._mkldnn) else tensor.values()  # type: ignore[attr-defined]
    return stored.numel() * stored.element_size()
