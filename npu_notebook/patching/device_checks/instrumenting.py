"""Lets `check` add its probes to all that is compiled here."""

from typing import Any, Protocol


class Instrument(Protocol):
    name: str
    """Code with its probes is cached under this."""

    def stamp(self, filename: str) -> bytes:
        """It changes whenever the same source could get other probes."""

    def apply(self, tree: Any, filename: str) -> Any:
        """For a file, a cell or one function."""


current: Instrument | None = None


def instrumented(tree: Any, filename: str) -> Any:
    return current.apply(tree, filename) if current else tree
