"""Puts `strict`, `fallback` and the workarounds in force, and has refusals logged."""

from npu_notebook.backend import Backend
from npu_notebook.backends.limits import policy
from npu_notebook.calllog.findings import log_findings
from npu_notebook.journal import Journal
from npu_notebook.patching import workarounds
from npu_notebook.settings import Mode
from npu_notebook.state import state


def install(journal: Journal, backend: Backend, translating: bool) -> tuple[str, ...]:
    """Returns what the user should be told."""
    settings = backend.settings
    policy.follow(journal, settings)
    log_findings(journal, backend.emulated)
    workarounds.install(journal, backend, Mode() if state.is_reference else settings.mode(translating))
    if backend.name == "cpu" and (settings.strict or settings.fallback or settings.float32):
        return ("The cpu backend does not know the chip's limits, so --strict, --fallback and --float32 are ignored.",)
    return ()
