"""Where something is in the user's code."""

from typing import NamedTuple


class Place(NamedTuple):
    """Lines are counted as the editor shows them: a cell magic is line 1."""

    cell: int | None = None
    """A position in a notebook file or, with no file, an execution count."""
    file: str = ""
    line: int | None = None


class Site(NamedTuple):
    """A place, with the text of its line."""

    place: Place = Place()
    source: str = ""

    @property
    def columns(self) -> tuple[int | None, str, int, str]:
        """The first four of every table of a run. Line 0 stands for none."""
        return self.place.cell, self.place.file, self.place.line or 0, self.source


class Placed:
    """For a row that has the columns of a place."""

    __slots__ = ()
    cell: int | None
    file: str
    line: int | None

    @property
    def place(self) -> Place:
        return Place(self.cell, self.file, self.line)


NOWHERE = Site()
