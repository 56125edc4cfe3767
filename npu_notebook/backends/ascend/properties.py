"""The devices' properties, from a probe or from torch_npu's fields, completed from the catalogue."""

import functools
import os
import signal
from pathlib import Path
from typing import Any

from npu_notebook.backend import Properties
from npu_notebook.backends.ascend.probe import Outcome, run_probe
from npu_notebook.backends.ascend.visible import MASK
from npu_notebook.catalog.chips import CHIPS, CUDA_ONLY_PROPERTIES
from npu_notebook.errors import BackendError

PROBE_SECONDS = 120
SEE_THE_DOCTOR = "Run %npu_doctor (or `npu-notebook doctor`) to check the whole installation."
_FROM_CATALOGUE = {"cube_core_num": "cube_cores", "vector_core_num": "vector_cores", "L2_cache_size": "l2_bytes"}
_NOT_OTHER = {"name", "total_memory", "multi_processor_count", *_FROM_CATALOGUE, *CUDA_ONLY_PROPERTIES}


def to_properties(index: int, fields: dict[str, Any]) -> Properties:
    """Older torch_npu reports only the name and the memory; the catalogue gives the rest for a chip that it knows."""
    name = fields["name"].strip()
    chip = CHIPS.get(name)
    figures: dict[str, Any] = {
        field: getattr(chip, known_as, None) if fields.get(field) is None else fields[field]
        for field, known_as in _FROM_CATALOGUE.items()
    }
    other = {field: value for field, value in fields.items() if field not in _NOT_OTHER}
    return Properties(index, name, fields["total_memory"], **figures, other=other)


def probed_fields() -> list[dict[str, Any]]:
    """What another process reads from torch_npu. An answer is kept for each mask; a failure is tried again."""
    return _probe(os.environ.get(MASK))


@functools.cache
def _probe(mask: str | None) -> list[dict[str, Any]]:
    outcome = run_probe(Path(__file__).with_name("query.py"), PROBE_SECONDS)
    if "devices" not in outcome.facts:
        raise broken(_what_happened(outcome), outcome.stderr)
    return outcome.facts["devices"]


def _what_happened(outcome: Outcome) -> str:
    if outcome.returncode is None:
        return f"it did not open a device within {PROBE_SECONDS} s"
    if outcome.returncode < 0:
        return f"it crashed a test process ({signal.strsignal(-outcome.returncode)})"
    errors = [line for line in outcome.stderr.splitlines() if line.partition(":")[0].endswith("Error")]
    return errors[0] if errors else f"a test process ended with status {outcome.returncode}"


def broken(symptom: str, log: str) -> BackendError:
    """The error for a torch_npu that does not work, with the cause and the fix where the log shows them."""
    from npu_notebook.error_search import diagnose

    lines = [f"torch_npu is installed but does not work: {symptom[:500]}"]
    lines += [f"Cause: {finding.cause}\nFix: {finding.fix}" for finding in diagnose(log)[:1]]
    return BackendError("\n".join([*lines, SEE_THE_DOCTOR]))


def no_device() -> BackendError:
    mask = os.environ.get(MASK)
    hint = (
        "Check that the driver is loaded (`npu-smi info`) and, in a container, that /dev/davinci* is mounted."
        if mask is None
        else f"{MASK} is {mask!r}: its ids must exist and be in increasing order, with no spaces."
    )
    return BackendError(f"torch_npu is installed but finds no NPU. {hint}\n{SEE_THE_DOCTOR}")
