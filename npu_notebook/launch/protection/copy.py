"""The view as a copy of the project under Landlock, for a container that may not mount.

What is not copied is a *stand-in*: a link to the real file or folder. Just before the program writes through one, the
keeper puts a copy of that file in its place, or a folder of more stand-ins.
"""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from npu_notebook.launch.protection import linux
from npu_notebook.launch.protection.plan import Plan, is_below
from npu_notebook.launch.protection.view import MAX_COPIED_AT_ONCE, Refusal, View, copy_for_a_write, entries_of
from npu_notebook.launch.protection.writes import Answer, Write, swap

MAX_ENTRIES, MAX_BYTES = 200_000, 256 << 20
"""Past these, the rest of the project is left to stand-ins."""
_MAX_NEIGHBOURS = 5000
"""Small folders beside the project are made too, since a program cannot treat a link as a folder in every way."""
_STAND_IN = "/."
"""The start of a stand-in's target. It still marks a link that the program has moved or copied."""
_CODE = (".py", ".sh", ".ipynb")
"""Code finds its neighbours by its own real path, so it is never a stand-in."""
_DATABASES = (".db", ".sqlite", ".sqlite3")
"""SQLite opens a file by its real path."""
_TOOLS_FOLDERS = {".git", ".hg", ".svn", "node_modules"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_SEPARATORS = r"=:,;\s\"'"
_OURS = str(Path(__file__).parents[2])
_MAX_TEMPORARY_NAME = 70
"""multiprocessing puts sockets there, and the whole name of a socket has at most 107 bytes."""


class Copy(View):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._folders: list[str] = []
        self._above_links: set[str] = set()
        """The program reaches these only through the project's links, so it never lists them."""
        self._bytes_left = MAX_BYTES
        self._temporary = os.path.realpath(tempfile.gettempdir())

    def build(self) -> None:
        plan = self.plan
        if plan.mechanism == "copy":
            linux.landlock_version()
        if not plan.command:
            return
        self._fill(self.top, "/")
        self._open_up(os.path.dirname(plan.project))
        if not plan.is_real(plan.project):
            self.unlisted = self._copy_tree(self.top + plan.project, plan.project)
        for folder in (plan.working_folder, self._temporary, *sorted(self._above_links)):
            self._open_up(folder)
        entries_left = _MAX_NEIGHBOURS
        for entry in entries_of(os.path.dirname(plan.project)):
            if (
                entries_left > 0
                and not entry.name.startswith(".")
                and self._is_worth_copying(entry, self.top + entry.path)
            ):
                entries_left -= _size_of_tree(entry.path, entries_left) + 1
                if entries_left >= 0:
                    self._copy_tree(self.top + entry.path, entry.path, copying=False)

    def _copy_tree(self, link: str, real: str, copying: bool = True) -> list[str]:
        """Folders for folders, because `os.walk` follows no link. Returns those that were one too many."""
        waiting, count, too_many = [(link, real)], 0, []
        for link, folder in waiting:  # the nearest first, since data lies deeper than code
            entries = entries_of(folder)
            if count and count + len(entries) > MAX_ENTRIES:
                too_many.append(folder)
                continue
            count += len(entries)
            self._replace_stand_in(link, folder, entries, copying)
            inside = ((os.path.join(link, entry.name), entry) for entry in entries)
            waiting += [(seen, entry.path) for seen, entry in inside if self._is_worth_copying(entry, seen)]
        return too_many

    def enter(self) -> None:
        os.chdir(self.top + self.plan.working_folder)
        if self.plan.mechanism == "copy":
            real = [folder for folder, is_real in self.plan.zones.items() if is_real]
            outputs = filter(os.path.isfile, ("/proc/self/fd/1", "/proc/self/fd/2"))  # for /dev/stdout
            linux.allow_writes_only_in([self.top, *real, *outputs])

    def moved(self, command: list[str], environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Paths into the project lead into the copy, and so do the home and the temporary folder."""
        moved = {name: self._with_moved_paths(value) for name, value in environment.items()}
        moved |= {name: value for name, value in environment.items() if name.startswith("NPU_NOTEBOOK_")}
        home = os.path.expanduser("~")
        moved.setdefault("XDG_CACHE_HOME", os.path.join(home, ".cache"))
        moved |= {"HOME": self.top + home, "PWD": self.top + self.plan.working_folder, "TMPDIR": self._short_name()}
        return [command[0], *map(self._with_moved_paths, command[1:])], moved

    def _short_name(self) -> str:
        temporary = self.top + self._temporary
        if len(os.fsencode(temporary)) <= _MAX_TEMPORARY_NAME:
            return temporary
        link = os.path.join(self.plan.links, "t")
        os.symlink(temporary, link)
        return link

    def _with_moved_paths(self, text: str) -> str:
        """Of a path that stands alone, after `--option=`, in a list or in a URL."""
        project = re.escape(self.plan.project)  # which may hold a character that otherwise ends a path
        pattern = rf"(?:(?<![^{_SEPARATORS}])|(?<=://)|(?<=:///))(?:{project}|/(?!/))[^{_SEPARATORS}]*"
        return re.sub(pattern, lambda found: self._moved_path(found[0]), text)

    def _moved_path(self, text: str) -> str:
        project, path = self.plan.project, os.path.normpath(text)
        if not is_below(path, project):
            path = os.path.realpath(path)  # a link may lead into the project
        if not is_below(path, project) or is_below(path, _OURS) or self.plan.is_real(path):
            return text
        if any(map(_is_an_environment, (path, *map(str, Path(path).parents)))):  # Python knows it by its real name
            return text
        return self.top + path + ("/" if text.endswith("/") else "")

    def _is_worth_copying(self, entry: os.DirEntry[str], seen: str) -> bool:
        if not entry.is_dir(follow_symlinks=False) or not os.access(entry, os.R_OK | os.X_OK):
            return False
        is_elsewhere = self.plan.is_real(entry.path) or not os.path.islink(seen)
        return not (is_elsewhere or entry.name in _TOOLS_FOLDERS or _is_an_environment(entry.path))

    def _open_up(self, real: str) -> None:
        """Give the copy this folder, and those above it."""
        for folder in map(str, (*reversed(Path(real).parents), Path(real))):
            if os.path.islink(self.top + folder):
                if self.plan.is_real(folder) and not is_below(os.path.dirname(self.plan.project), folder):
                    return
                self._replace_stand_in(self.top + folder, folder, entries_of(folder))
            elif not os.path.lexists(self.top + folder):  # in a folder that may be entered, but not listed
                self._fill(self.top + folder, folder)

    def _replace_stand_in(self, link: str, real: str, entries: list[os.DirEntry[str]], copying: bool = False) -> None:
        draft = os.path.join(self.plan.folder, "draft")
        self._fill(draft, real, entries, copying)
        if self._started:  # in one step, since the program's other processes may be reading there
            swap(draft, link)
            os.remove(draft)
        else:
            Path(link).unlink(missing_ok=True)
            os.rename(draft, link)

    def _fill(
        self, target: str, real: str, entries: list[os.DirEntry[str]] | None = None, copying: bool = False
    ) -> None:
        os.mkdir(target)
        self._folders.append(real)
        for entry in entries_of(real) if entries is None else entries:
            if entry.path == self.plan.folder or entry.name == "__pycache__":
                continue
            copied = os.path.join(target, entry.name)
            with contextlib.suppress(FileNotFoundError):  # another program has just removed it
                if entry.is_symlink():
                    leads_to = os.readlink(entry.path)
                    if is_below(real, self.plan.project) and os.path.isdir(entry.path):
                        self._above_links.add(os.path.dirname(os.path.realpath(entry.path)))
                    os.symlink(self.top + leads_to if os.path.isabs(leads_to) else leads_to, copied)
                elif copying and self._takes_a_copy(entry):
                    shutil.copy2(entry.path, copied)
                else:
                    os.symlink(_STAND_IN + entry.path, copied)

    def _takes_a_copy(self, entry: os.DirEntry[str]) -> bool:
        if not entry.is_file() or not os.access(entry, os.R_OK):
            return False
        size = entry.stat().st_size
        if size > self._bytes_left or (size > MAX_COPIED_AT_ONCE and not entry.name.endswith(_DATABASES)):
            return entry.name.endswith(_CODE)
        self._bytes_left -= size
        return True

    def _place_for(self, path: str) -> str:
        seen = self.resolved(self.top + path, Write("create", [path], follows=False))
        if not is_below(seen, self.top):
            raise OSError(errno.EACCES, f"{path} is not in the copy")
        return seen

    def _target_of(self, link: str, write: Write, is_last: bool) -> str | None:
        target = os.readlink(link)
        real = target.removeprefix(_STAND_IN)
        if not (is_below(link, self.top) and target.startswith(f"{_STAND_IN}/")) or self.plan.is_real(real):
            return target
        if os.path.isdir(real):
            if "/__pycache__" in write.paths[0] or _size_of_tree(real, MAX_ENTRIES) > MAX_ENTRIES:
                return target
            self._copy_tree(link, real)
        elif not (is_last and os.path.isfile(real)):
            return target
        elif write.kind != "details" or os.path.getsize(real) <= MAX_COPIED_AT_ONCE:
            copy_for_a_write(real, link, write)
        return None

    def _is_real(self, path: str) -> bool:
        return not is_below(path, self.top) and self.plan.is_real(path)

    def _divert(self, path: str, write: Write) -> Answer:
        if is_below(path, self.top):
            is_a_stand_in = write.kind == "details" and write.follows and os.path.islink(path)
            return 0 if is_a_stand_in else None  # not worth a copy
        is_in_a_file = write.kind in ("edit", "overwrite") and os.path.exists(path)
        if write.kind != "details" and not os.access(path if is_in_a_file else os.path.dirname(path), os.W_OK):
            raise OSError(errno.EACCES, "the user may not write there")
        raise Refusal(path)

    def _folders_written_to(self) -> Iterable[str]:
        return (folder for folder in dict.fromkeys(self._folders) if os.path.isdir(self.top + folder))


def _size_of_tree(folder: str, limit: int) -> int:
    """In entries. It stops counting past the limit."""
    count = 0
    for _, folders, files in os.walk(folder):
        if (count := count + len(folders) + len(files)) > limit:
            break
    return count


def _is_an_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _ENVIRONMENT_MARKS)
