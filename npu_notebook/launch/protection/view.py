"""What the overlay and the copy share: the answer to a write, and the list of the files that changed."""

import contextlib
import errno
import itertools
import os
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from npu_notebook.launch.protection.plan import MAX_LISTED, Plan, is_below
from npu_notebook.launch.protection.writes import Answer, Write

MAX_COPIED_AT_ONCE = 1 << 20
"""A larger file is copied only when the program edits it."""
MAX_COPIED_FOR_AN_EDIT = 2 << 30
_MAX_LINKS = 40


class View:
    """It is built and asked in the keeper, which also sees the real files."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.top = plan.top
        self.refused: dict[str, None] = {}
        self.unlisted: list[str] = []
        self._started = 0

    def build(self) -> None:
        """In the keeper. Raises OSError."""
        raise NotImplementedError

    def enter(self) -> None:
        """In the program's process, before it starts."""
        raise NotImplementedError

    def moved(self, command: list[str], environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        return command, dict(environment)

    def as_program_sees(self, path: str) -> str:
        return path

    def as_keeper_sees(self, path: str) -> str:
        return path

    def _folders_written_to(self) -> Iterable[str]:
        """By their real paths. The view has the same entries as the user in any other folder."""
        raise NotImplementedError

    def _target_of(self, link: str, write: Write, is_last: bool) -> str | None:
        """Where a link on the way to a write leads. None if the view has just put a file or a folder in its place."""
        return os.readlink(self.as_keeper_sees(link))

    def _divert(self, path: str, write: Write) -> Answer:
        """Prepare a path with no links in it. Raises Refusal."""
        raise NotImplementedError

    def start(self) -> None:
        """Put the replaced files in. What changes after this is the program's doing."""
        for path, source in self.plan.replaced.items():
            seen = Path(self._place_for(path))
            seen.parent.mkdir(parents=True, exist_ok=True)
            seen.unlink(missing_ok=True)
            shutil.copy(source, seen)
        with open(os.path.join(self.plan.folder, "started"), "wb") as mark:
            self._started = os.fstat(mark.fileno()).st_ctime_ns  # by the file system's own clock

    def _place_for(self, path: str) -> str:
        return self.top + path

    def answer_to(self, write: Write) -> Answer:
        try:
            if write.kind in ("create", "move") and os.path.lexists(self.as_keeper_sees(write.paths[-1])):
                return None
            paths = [self.resolved(path, write) for path in write.paths]
            answers = [self._divert(path, write) for path in paths if not self._is_left_to_the_system(path, write)]
            if write.kind in ("rename", "move") and answers and not any(is_below(path, "/proc") for path in paths):
                source, target = map(self.as_keeper_sees, paths)
                return _rename(source, target, keeps_source=self._is_real(paths[0]))
            return answers[0] if answers else None
        except Refusal as refusal:
            if "/__pycache__" not in refusal.path and len(self.refused) < MAX_LISTED:  # Python needs none of these
                self.refused[refusal.path.removeprefix(self.top)] = None
            return errno.EACCES
        except OSError as error:
            return error.errno or errno.EIO

    def _is_left_to_the_system(self, path: str, write: Write) -> bool:
        """A real write, or one that fails anyway."""
        seen = self.as_keeper_sees(path)
        if write.kind in ("details", "remove") and len(write.paths) == 1 and not os.path.lexists(seen):
            return True
        return self._is_real(path) or not os.path.isdir(os.path.dirname(seen))

    def _is_real(self, path: str) -> bool:
        return self.plan.is_real(path)

    def resolved(self, path: str, write: Write) -> str:
        done, rest, links = "/", [name for name in reversed(path.split("/")) if name], 0
        while rest:
            done = os.path.normpath(os.path.join(done, rest.pop()))
            if done == "/proc":  # its links mean something else in this process
                return os.path.join(done, *reversed(rest))
            if (rest or write.follows) and os.path.islink(self.as_keeper_sees(done)):
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "too many links")
                if (target := self._target_of(done, write, is_last=not rest)) is not None:
                    done = "/" if target.startswith("/") else os.path.dirname(done)
                    rest += [name for name in reversed(target.split("/")) if name]
        return done

    def changed(self) -> list[str]:
        found = (path for folder in self._folders_written_to() for path in self._changed_in(folder))
        wanted = (path for path in found if "/__pycache__/" not in path and not path.endswith("/.git/index"))
        return sorted(itertools.islice(wanted, MAX_LISTED))

    def _changed_in(self, folder: str) -> Iterator[str]:
        for entry in entries_of(folder):
            if is_below(entry.path, self.plan.folder) or self.plan.is_real(entry.path):
                continue
            with contextlib.suppress(OSError):  # another program has just removed it
                real, seen = entry.stat(follow_symlinks=False), self.top + entry.path
                if not os.path.lexists(seen):
                    if real.st_ctime_ns <= self._started:  # or another program has made it since
                        yield from files_below(entry.path)
                elif stat.S_ISREG(real.st_mode) and os.lstat(seen).st_ctime_ns >= self._started:
                    now = os.stat(seen)
                    if (now.st_size, now.st_mtime_ns) != (real.st_size, real.st_mtime_ns):
                        yield entry.path


class Refusal(Exception):
    """A write that cannot be diverted."""

    def __init__(self, path: str) -> None:
        self.path = path


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:  # it is not there, or not ours to read
        return []


def files_below(path: str) -> Iterator[str]:
    if os.path.isdir(path) and not os.path.islink(path):
        yield from (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    elif os.path.isfile(path):
        yield path


def refuse_if_too_large(*paths: str) -> None:
    """For what must be copied before the program can change it. The holes of a sparse file cost nothing."""
    sizes = itertools.accumulate(512 * os.lstat(file).st_blocks for path in paths for file in files_below(path))
    if any(size > MAX_COPIED_FOR_AN_EDIT for size in sizes):
        raise Refusal(paths[0])


def copy_for_a_write(real: str, target: str, write: Write) -> None:
    """Put a file of the view's own at `target`, in one step."""
    if not os.access(real, os.W_OK):
        raise OSError(errno.EACCES, "the user may not write it")
    draft = os.path.join(os.path.dirname(target), ".npu_notebook-draft")
    if write.kind == "overwrite":
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
    else:
        refuse_if_too_large(real)
        subprocess.run(["cp", "--", real, draft], stderr=subprocess.DEVNULL)  # which keeps holes
        if os.path.getsize(draft) != os.path.getsize(real):  # its status may have gone to the keeper's other thread
            raise OSError(errno.ENOSPC, "it could not be copied")
    shutil.copystat(real, draft)
    os.replace(draft, target)


def _rename(source: str, target: str, keeps_source: bool) -> Answer:
    """An overlay cannot rename every folder, and neither can Landlock before Linux 5.19. The keeper then moves it.

    A real file that moves into the view would be thrown away with it, so that one is copied.
    """
    try:
        if not keeps_source:
            os.rename(source, target)
            return 0
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EOVERFLOW):
            raise
    is_folder = stat.S_ISDIR(os.lstat(source).st_mode)
    refuse_if_too_large(source)
    if os.path.lexists(target):
        (os.rmdir if is_folder else os.remove)(target)
    if not keeps_source:
        shutil.move(source, target)
    elif is_folder:
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)
    return 0
