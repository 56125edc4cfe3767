"""What becomes of a finding under `strict`, and who hears of it."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, Protocol

from npu_notebook.catalog.conditions import Effect
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.journal import Journal
from npu_notebook.settings import Settings

Outcome = Literal["ran", "raised", "on_host", "worked_around", "in_float32"]
Listener = Callable[[Ruling, Outcome], None]


class Detours(Protocol):
    """The workarounds, as the emulator sees them."""

    def concerns(self, op: Any, dtypes: Iterable[str]) -> bool:
        """Whether it must be asked about every call of this operator, and not only about those that meet a limit."""

    def takes(self, op: Any, values: list[Any], finding: Ruling | None) -> bool:
        """If so, it tells the listeners itself."""


class Policy:
    def __init__(self) -> None:
        self.settings = Settings()
        self.detours: Detours | None = None
        self.on_change: Callable[[], None] = lambda: None
        """Called when answers that the emulator remembers may no longer hold."""
        self._listeners: list[tuple[Listener, Collection[Effect]]] = []
        self._dismissed: set[Effect] = set()

    def follow(self, journal: Journal, settings: Settings) -> None:
        journal.on_undo(lambda: self.on_change())
        journal.set(self, "settings", settings)
        self.on_change()

    def listen(self, journal: Journal, listener: Listener, effects: Collection[Effect]) -> None:
        """The listener is called before the operator runs, on its thread, until the journal is undone."""
        journal.insert(self._listeners, 0, (listener, effects))
        if not self._dismissed.isdisjoint(effects):
            self._dismissed.clear()
            self.on_change()

    def dismisses(self, finding: Ruling) -> bool:
        """Whether such calls need not be reported again, until `on_change`."""
        if finding.effect == "refused" or any(finding.effect in effects for _, effects in self._listeners):
            return False
        self._dismissed.add(finding.effect)
        return True

    def tell(self, finding: Ruling, outcome: Outcome) -> None:
        for listener, effects in tuple(self._listeners):
            if finding.effect in effects:
                listener(finding, outcome)

    def emulate(self, finding: Ruling) -> None:
        """The emulator computes on the host in any case, so it can only raise or go on."""
        __tracebackhide__ = True
        if finding.effect == "refused" and (self.settings.strict or finding.always_raises):
            self.tell(finding, "raised")
            raise finding.error_type(f"{finding.error} (emulated)\n{finding.note}")
        self.tell(finding, "ran")


policy = Policy()
