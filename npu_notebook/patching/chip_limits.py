"""Puts `strict` and `fallback` in force, and has refusals logged."""

from collections.abc import Iterator

from npu_notebook.backend import Backend
from npu_notebook.backends.limits import policy
from npu_notebook.backends.limits.on_chip import install_fallback
from npu_notebook.calllog.findings import log_findings
from npu_notebook.journal import Journal


def install(journal: Journal, backend: Backend) -> tuple[str, ...]:
    """Returns what the user should be told."""
    policy.follow(journal, backend.settings)
    log_findings(journal, backend.emulated)
    if backend.name == "ascend" and backend.settings.fallback:
        install_fallback(journal)
    return tuple(_notes(backend))


def _notes(backend: Backend) -> Iterator[str]:
    if backend.name == "cpu" and (backend.settings.strict or backend.settings.fallback):
        yield "The cpu backend does not know the chip's limits, so --strict and --fallback are ignored."
    if backend.name == "ascend" and backend.settings.strict:
        yield "--strict is for the emulator, and is ignored: the chip raises by itself."
