"""A module's outputs, layer by layer, saved on one machine and compared on another."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from npu_notebook.diagnostics.compare.measures import (
    UNMEASURED,
    GivenThresholds,
    Thresholds,
    dtype_name,
    measure_finite,
)
from npu_notebook.errors import InputError
from npu_notebook.files import write_atomically
from npu_notebook.patching.shapes_only import refuse_without_values

if TYPE_CHECKING:
    import pandas

FORMAT, VERSION = "npu_notebook reference", 1
COLUMNS = ("module", "type", "dtype", "max_abs_error", "max_rel_error", "cosine", "verdict", "note")
_SLACK = 10
"""Errors accumulate from layer to layer, so the default thresholds are this many times an operator's."""


def save_reference(module: torch.nn.Module, inputs: Any, path: str | os.PathLike[str]) -> Path:
    """Run the module once, in eval mode, and save its inputs and every layer's outputs. It needs no NPU.

    Args:
        module: The model.
        inputs: Its input: a tensor, a tuple of arguments, or a dict of keyword arguments.
        path: The file to write.

    Returns:
        The file's path.
    """
    refuse_without_values()
    saved_inputs = _map_tensors(inputs, lambda tensor: tensor.detach().to("cpu", copy=True))
    outputs = _outputs(module, saved_inputs)
    content = {
        "format": FORMAT,
        "version": VERSION,
        "torch": str(torch.__version__),
        "device": _device_of(module).type,
        "inputs": saved_inputs,
        "weights": _fingerprints(module),
        "outputs": {name: tensor for name, (_, tensor) in outputs.items()},
    }
    torch.save(content, data := io.BytesIO())
    path = Path(path).expanduser()
    try:
        write_atomically(path, data.getvalue())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    return path


def compare_reference(
    module: torch.nn.Module, path: str | os.PathLike[str], thresholds: GivenThresholds = None
) -> pandas.DataFrame:
    """Run a module on the inputs that `save_reference` saved, and compare each layer's outputs.

    Args:
        module: The model. It must have the same weights as when the file was saved.
        path: The file that `save_reference` wrote.
        thresholds: The largest errors that pass, in the same form as for `compare`.

    Returns:
        A DataFrame with one row for each output, in the order in which they are computed.
    """
    import pandas

    refuse_without_values()
    limits, saved = Thresholds(thresholds, _SLACK), _load(Path(path).expanduser())
    outputs, weights = _outputs(module, saved["inputs"]), _fingerprints(module)
    changed = {
        name.rpartition(".")[0]
        for name, value in weights.items()
        if not math.isclose(value, saved["weights"].get(name, value), rel_tol=1e-6)
    }
    rows = []
    for name in dict.fromkeys([*saved["outputs"], *outputs]):
        (kind, got), want = outputs.get(name, ("", None)), saved["outputs"].get(name)
        if got is None or want is None or got.shape != want.shape:
            shapes = ["missing" if each is None else tuple(each.shape) for each in (got, want)]
            rows.append((name, kind, "", *UNMEASURED, "fail", "Here {}, in the reference {}.".format(*shapes)))
            continue
        errors = measure_finite(got, want)
        note = "Its weights differ from the reference's." if name in changed else ""
        coarser = min(got, want, key=torch.Tensor.element_size)
        verdict = limits.verdict(dtype_name(coarser.dtype), errors.max_rel)
        if not torch.equal(got.isfinite(), want.isfinite()):
            verdict, note = "fail", f"The positions of NaN or Inf differ from those in the reference. {note}".strip()
        elif verdict == "pass" and got.isnan().any():
            verdict, note = "warn", f"Both hold NaN, so only the finite values are compared. {note}".strip()
        rows.append((name, kind, dtype_name(got.dtype), *errors, verdict, note))
    return pandas.DataFrame(rows, columns=COLUMNS)


def _load(path: Path) -> dict[str, Any]:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)  # which builds only tensors and containers
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except Exception:
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise InputError(f"{path} is not a reference, or is damaged. Write one with save_reference.")
    if saved.get("version") != VERSION:
        raise InputError(f"{path} is a version {saved.get('version')} reference. Upgrade npu_notebook to read it.")
    return saved


def _outputs(module: torch.nn.Module, inputs: Any) -> dict[str, tuple[str, torch.Tensor]]:
    """By layer's name, with `#2` for a second call and `[1]` for a second result."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"A {type(module).__name__} has no layers to compare. Give a torch.nn.Module.")
    found: dict[str, tuple[str, torch.Tensor]] = {}
    calls: Counter[str] = Counter()

    def keep(name: str, layer: torch.nn.Module, given: Any, output: Any) -> None:
        calls[name] += 1
        for index, tensor in enumerate(_leaves(output)):
            label = name if calls[name] == 1 else f"{name}#{calls[name]}"
            if index:
                label += f"[{index}]"
            found[label] = type(layer).__name__, tensor.detach().to("cpu", copy=True)

    inputs = _map_tensors(inputs, lambda tensor: tensor.to(_device_of(module), copy=True))
    args, kwargs = inputs if isinstance(inputs, tuple) else (inputs,), {}
    if isinstance(inputs, dict):
        args, kwargs = (), inputs
    with contextlib.ExitStack() as undo, torch.no_grad():
        for name, layer in module.named_modules():
            undo.enter_context(layer.register_forward_hook(functools.partial(keep, name or "(output)")))
            undo.callback(setattr, layer, "training", layer.training)
        module.eval()(*args, **kwargs)
    return found


def _leaves(output: Any) -> list[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        return [output] if output.layout == torch.strided and not output.is_nested else []
    if isinstance(output, Mapping):
        output = list(output.values())
    return [leaf for item in output for leaf in _leaves(item)] if isinstance(output, list | tuple) else []


def _map_tensors(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Into plain containers, the only ones that load without running code."""
    if isinstance(value, torch.Tensor):
        return change(value.as_subclass(torch.Tensor))
    if isinstance(value, Mapping):
        return {key: _map_tensors(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_map_tensors(item, change) for item in value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(
        f"A {type(value).__name__} cannot be saved as an input. Give tensors, numbers, text, lists and dicts."
    )


def _device_of(module: Any) -> torch.device:
    tensors = [*module.parameters(), *module.buffers()] if isinstance(module, torch.nn.Module) else []
    return tensors[0].device if tensors else torch.device("cpu")


def _fingerprints(module: torch.nn.Module) -> dict[str, float]:
    return {
        name: weight.detach().cpu().abs().sum(dtype=torch.float64).item() for name, weight in module.named_parameters()
    }
