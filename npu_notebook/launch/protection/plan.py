"""What the parent and the keeper tell each other. It goes through a file in memory, so a full disk loses none of it."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Mechanism = Literal["overlay", "copy", "open copy", "in place"]
"""An `open copy` has no Landlock around it. It only holds the port, under `--in-place`."""

MAX_LISTED = 1000
END = 14
"""SIGALRM. It makes the keeper kill the program. The system sends it too, when the parent dies."""


@dataclass(frozen=True)
class Plan:
    mechanism: Mechanism
    folder: str
    """The keeper's own. It holds all that the program writes."""
    links: str
    """Another of its own, with a short name."""
    project: str
    working_folder: str
    zones: dict[str, bool]
    """Whether writes below each folder are real. The nearest folder decides, and by default they are not."""
    command: list[str]
    """With none, the keeper only tries the mechanism."""
    parent: int
    own_session: bool = False
    """Whether the program leads a session, so that each signal goes to all its processes."""
    replaced: dict[str, str] = field(default_factory=dict)
    """Files that the view has and the user has not, each with the file that holds its bytes."""

    @property
    def top(self) -> str:
        """The view has the user's files under this folder, each at its own absolute path."""
        return os.path.join(self.folder, "files")

    def is_real(self, path: str) -> bool:
        while path not in self.zones and path != "/":
            path = os.path.dirname(path)
        return self.zones.get(path, False)


@dataclass(frozen=True)
class Outcome:
    problem: str = ""
    """Why the program was not started."""
    changed: list[str] = field(default_factory=list)
    """The user's files that it would have replaced or removed."""
    refused: list[str] = field(default_factory=list)
    """Where it wrote, and the write could not be diverted."""
    outlived: list[int] = field(default_factory=list)
    """The program's process, and those that still ran when it had ended."""
    disk_full: bool = False
    unlisted: list[str] = field(default_factory=list)
    """Folders that were too many for the copy, and are links there."""


def send(channel: int, message: Plan | Outcome) -> None:
    os.ftruncate(channel, 0)
    os.pwrite(channel, json.dumps(asdict(message)).encode(), 0)


def receive(channel: int) -> dict[str, Any]:
    """Takes the message out. It is empty if none was sent."""
    data = os.pread(channel, os.fstat(channel).st_size, 0)
    os.ftruncate(channel, 0)
    return json.loads(data or b"{}")


def is_below(path: str, folder: str) -> bool:
    """A folder counts as below itself."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
