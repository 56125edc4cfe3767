"""The view as overlays in a mount namespace: every path keeps its name, and all writes land in the keeper's folder."""

import contextlib
import errno
import itertools
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from npu_notebook.launch.protection import linux
from npu_notebook.launch.protection.plan import Plan, is_below
from npu_notebook.launch.protection.view import (
    MAX_COPIED_AT_ONCE,
    Refusal,
    View,
    copy_for_a_write,
    entries_of,
    refuse_if_too_large,
)
from npu_notebook.launch.protection.writes import Answer, Write

# The best first. `volatile` spares a flush of the whole disk at the end, and needs Linux 5.10.
_OPTIONS = (",redirect_dir=on,metacopy=on,volatile", ",redirect_dir=on", ",userxattr,volatile")
_UNMAPPED = 65534
"""The id that a user namespace shows for any other user or group."""
_MAX_FOLDERS_SEARCHED = 20_000


class Overlay(View):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._store = os.path.join(plan.folder, "layers")
        self._layers: dict[str, str | None] = {}
        """By real folder: where its writes land, or None if they cannot be diverted."""
        self._options = ""
        self._numbers = itertools.count()
        self._mounts: dict[str, bool] = {}
        self._knows_one_user = False
        self._others_folders: list[str] = []

    def build(self) -> None:
        self._leave_the_namespace()
        linux.mount("none", "/", linux.RECURSIVE | linux.SLAVE)  # first, so that no mount below is seen outside
        self._mounts = _mount_points()
        for folder in (self._store, self.top):
            os.mkdir(folder)
        if not self._find_options():  # the folder itself is on an overlay, as in a container, or on a network
            linux.mount("tmpfs", self._store, kind="tmpfs")
            if not self._find_options():
                raise OSError(errno.EPERM, "overlays cannot be mounted")
        skeleton = os.path.join(self._store, "skeleton")
        os.mkdir(skeleton)
        linux.mount(skeleton, self.top, linux.BIND)
        self._mirror("/")
        for folder, is_real in sorted(self.plan.zones.items()):
            if is_real:
                linux.mount(folder, self.top + folder, linux.BIND | linux.RECURSIVE)
            elif self.plan.is_real(os.path.dirname(folder)):
                self._mirror(folder)
        for path in _sockets():  # which do not work through an overlay
            with contextlib.suppress(OSError):
                linux.mount(path, self.top + os.path.realpath(path), linux.BIND)
        if not self.plan.is_real(self.plan.project) and self._upper(self.plan.project) is None:
            raise OSError(errno.EINVAL, "the project's file system cannot be under an overlay")

    def enter(self) -> None:
        os.chroot(self.top)
        os.chdir(self.plan.working_folder)

    def as_program_sees(self, path: str) -> str:
        return path.removeprefix(self.top) or "/"

    def as_keeper_sees(self, path: str) -> str:
        return self.top + path

    def _leave_the_namespace(self) -> None:
        with contextlib.suppress(PermissionError):
            linux.call("unshare", linux.NEW_MOUNTS)
            return
        user, group = os.geteuid(), os.getegid()
        self._others_folders = [path for path in self._likely_folders() if _owners(path) != (user, group)]
        linux.call("unshare", linux.NEW_USER | linux.NEW_MOUNTS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        self._knows_one_user = True

    def _likely_folders(self) -> list[str]:
        """Where the program is likely to write.

        In a user namespace, an overlay cannot write in or below a folder of another user or group, as on a shared
        disk. So each such folder among these is made beforehand, in the upper layer.
        """
        plan = self.plan
        named = [word.rpartition("=")[2] for word in plan.command[1:]]
        ends = [plan.working_folder, os.path.expanduser("~"), tempfile.gettempdir(), *filter(os.path.isabs, named)]
        waiting = [plan.project]
        for folder in itertools.islice(waiting, _MAX_FOLDERS_SEARCHED):
            for entry in entries_of(folder):
                if entry.is_symlink():
                    ends.append(entry.path)
                elif entry.is_dir() and entry.name not in (".git", "site-packages", "node_modules"):
                    waiting.append(entry.path)
        real = [Path(os.path.realpath(path)) for path in (plan.project, *ends)]
        above = {str(folder) for path in real for folder in (path, *path.parents)}
        return sorted(filter(os.path.isdir, above.union(waiting)))

    def _find_options(self) -> bool:
        """With the wrong ones an overlay may still mount, and fail later when a folder is removed and made again."""
        for self._options in _OPTIONS:
            trial = tempfile.mkdtemp(dir=self._store)
            os.makedirs(f"{trial}/old/file")
            with contextlib.suppress(OSError):
                self._mount_overlay(trial, trial)
                shutil.rmtree(f"{trial}/old")
                os.mkdir(f"{trial}/old")
                return True
        return False

    def _mount_overlay(self, real: str, target: str) -> str:
        layer = os.path.join(self._store, str(next(self._numbers)))
        for name in ("upper", "work"):
            os.makedirs(f"{layer}/{name}")
        for folder in self._others_folders:
            if is_below(folder, real):
                os.makedirs(os.path.join(layer, "upper", os.path.relpath(folder, real)), exist_ok=True)
        os.chmod(f"{layer}/upper", stat.S_IMODE(os.stat(real).st_mode) | stat.S_IRWXU)
        # By descriptor, because a name may hold a comma or a colon.
        lower, own = os.open(real, os.O_PATH), os.open(layer, os.O_PATH)
        try:
            folders = f"lowerdir=/proc/self/fd/{lower},upperdir=/proc/self/fd/{own}/upper"
            options = f"{folders},workdir=/proc/self/fd/{own}/work{self._options}"
            linux.mount("overlay", target, kind="overlay", options=options)
        finally:
            os.close(lower)
            os.close(own)
        return f"{layer}/upper"

    def _mirror(self, real: str) -> None:
        """Show a real folder or file in the view, with the mounts below it."""
        if self.plan.is_real(real):
            return None
        below = [point for point in self._mounts if point != real and is_below(point, real)]
        try:
            self._layers[real] = self._mount_overlay(real, self.top + real)
        except OSError:
            if below and self._mounts.get(real, True):  # a user namespace may not look under a mount
                return self._rebuild(real)
            self._show_read_only(real)
        for point in below:
            if not any(other != point and is_below(point, other) for other in below):
                self._mirror(point)
        return None

    def _rebuild(self, real: str) -> None:
        """Make the folder again, and mirror each of its entries."""
        folder = tempfile.mkdtemp(dir=self._store)
        linux.mount(folder, self.top + real, linux.BIND)
        self._layers[real] = folder
        for entry in entries_of(real):
            target = self.top + entry.path
            with contextlib.suppress(PermissionError, FileNotFoundError):  # it is closed to this user, or has gone
                if entry.is_symlink():
                    os.symlink(os.readlink(entry.path), target)
                elif entry.is_dir():
                    os.mkdir(target)
                    self._mirror(entry.path)
                elif entry.is_file() and entry.stat().st_size <= MAX_COPIED_AT_ONCE and os.access(entry, os.R_OK):
                    shutil.copy2(entry.path, target)
                else:
                    Path(target).touch()
                    self._show_read_only(entry.path)

    def _show_read_only(self, real: str) -> None:
        self._layers[real] = None
        try:
            linux.mount(real, self.top + real, linux.BIND | linux.RECURSIVE)
        except (PermissionError, FileNotFoundError):  # it is closed to this user, or another mount hides it
            return
        # A user namespace must repeat the flags that the mount has.
        flags = os.statvfs(real).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        linux.mount("none", self.top + real, linux.REMOUNT | linux.BIND | linux.READ_ONLY | flags)

    def _upper(self, path: str) -> str | None:
        folder = path
        while folder not in self._layers and folder != "/":
            folder = os.path.dirname(folder)
        layer = self._layers.get(folder)
        return layer and os.path.join(layer, os.path.relpath(path, folder))

    def _divert(self, path: str, write: Write) -> Answer:
        seen, upper = self.top + path, self._upper(path)
        if upper is None or not self._can_write_in(os.path.dirname(seen)):
            if os.access(path if os.path.exists(path) else os.path.dirname(path), os.W_OK):
                raise Refusal(path)
            return None
        if write.kind in ("edit", "overwrite", "details") and os.path.isfile(seen) and not os.path.lexists(upper):
            if write.kind == "details" and os.path.getsize(seen) > MAX_COPIED_AT_ONCE:
                return 0  # not worth a copy
            if self._knows_one_user and _UNMAPPED in _owners(seen):
                copy_for_a_write(seen, seen, write)
            elif write.kind == "edit":
                refuse_if_too_large(seen)
        return None

    def _can_write_in(self, folder: str) -> bool:
        if self._knows_one_user:
            try:
                os.chown(folder, -1, -1)  # this changes nothing, but takes the folder into the upper layer
            except OSError as error:
                return error.errno != errno.EOVERFLOW
        return True

    def _folders_written_to(self) -> Iterator[str]:
        for real, layer in self._layers.items():
            for folder, _, _ in os.walk(layer) if layer else ():
                path = os.path.normpath(os.path.join(real, os.path.relpath(folder, layer)))
                if path == real or path not in self._layers:
                    yield path


def _owners(path: str) -> tuple[int, int]:
    found = os.stat(path)
    return found.st_uid, found.st_gid


def _mount_points() -> dict[str, bool]:
    """Each says whether its entries may be visited. An automounter would mount every one of them."""
    points = {}
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4])
        points[os.fsdecode(point)] = b" - autofs " not in line
    return points


def _sockets() -> set[str]:
    with contextlib.suppress(OSError):
        return set(map(os.fsdecode, re.findall(rb"(?m) (/.*)$", Path("/proc/net/unix").read_bytes())))
    return set()
