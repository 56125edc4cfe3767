"""The parent's side of a trial run: chooses the mechanism, and starts a program in a view of its own."""

import contextlib
import errno
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npu_notebook.cache import cache_folder
from npu_notebook.catalog import trials
from npu_notebook.errors import BackendError, InputError
from npu_notebook.folders import SHORT_FOLDER, HeldFolder, clear_abandoned
from npu_notebook.handover import COPY_VARIABLE, REAL_VARIABLE, TRIAL_VARIABLE, WRITABLE_VARIABLE
from npu_notebook.launch.protection.plan import END, Mechanism, Outcome, Plan, is_below, receive, send
from npu_notebook.launch.supervise import die_with_parent
from npu_notebook.platforms import require_linux

_NAMED = 3
_KEEPER = "import sys; sys.path += sys.argv[1:]; from npu_notebook.launch.protection.keeper import main; main({})"


@dataclass(frozen=True)
class Protection:
    mechanism: Mechanism
    project: Path
    writable: tuple[str, ...] = ()

    def with_a_view(self) -> "Protection":
        """For a run that needs files of its own, as a port does, also under `--in-place`."""
        if self.mechanism != "in place":
            return self
        return next((each for each in self._candidates() if not each._problem()), replace(self, mechanism="open copy"))

    def _candidates(self) -> list["Protection"]:
        return [replace(self, mechanism="overlay"), replace(self, mechanism="copy")]

    def _problem(self) -> str:
        with Trial(self, [], self.project) as trial:
            keeper = trial.start(os.environ, stderr=subprocess.PIPE)
            said = keeper.communicate()[1].decode(errors="replace").strip()
            return said.rpartition("\n")[2] if keeper.returncode else trial.outcome().problem


def project_of(folder: Path, script: Path | None) -> Path:
    """The top of the git repository, or else the working folder. Neither may be the home or above it."""

    def is_too_wide(top: Path) -> bool:
        return Path.home().resolve().is_relative_to(top)

    start = script.parent if script and (is_too_wide(folder) or not script.is_relative_to(folder)) else folder
    return next((top for top in (start, *start.parents) if not is_too_wide(top) and (top / ".git").exists()), start)


def protect(project: Path, writable: Iterable[str | os.PathLike[str]] = (), in_place: bool = False) -> Protection:
    """Find out how this machine can keep the files safe, before anything runs."""
    if isinstance(writable, str | os.PathLike):
        writable = [writable]
    require_linux("A trial run")
    clear_abandoned()
    unprotected = Protection("in place", project, tuple(map(_writable_folder, writable)))
    if in_place:
        return unprotected
    problems = []
    for candidate in unprotected._candidates():
        if not (problem := candidate._problem()):
            return candidate
        problems.append(problem)
    raise BackendError(
        f"Nothing was run, because this machine cannot keep the program from changing your files. It allows neither "
        f"an overlay ({problems[0]}) nor Landlock ({problems[1]}), which needs Linux 5.13. Use a privileged container, "
        "or add `--in-place` to let the program write to your real files."
    )


def _writable_folder(name: str | os.PathLike[str]) -> str:
    folder = os.path.realpath(os.path.expanduser(name))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(f"`--writable {name}` needs a folder ({error.strerror}). Give the file's folder.") from None
    return folder


def about_refused(paths: Sequence[str]) -> str:
    folders = sorted({os.path.dirname(path) for path in paths})
    tops = [folder for folder in folders if not any(other != folder and is_below(folder, other) for other in folders)]
    options = " ".join(f"--writable {shlex.quote(folder)}" for folder in tops[:_NAMED])
    return (
        f"The program tried to change {paths[0]}. This machine cannot send that write to a copy, so it was refused. "
        f"Make it use a relative path, or add `{options}`, which lets it change your real files there."
    )


def disk_is_full() -> InputError:
    return InputError(
        f"There is no space left in {tempfile.gettempdir()}, where a trial run keeps what the program writes. Free "
        "some space, or set TMPDIR to a folder on a larger disk. Your files were not changed."
    )


@contextlib.contextmanager
def needing_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_is_full() from None
        raise


class Trial(contextlib.ExitStack):
    """One run of one program. At the end of the block its processes and all that it wrote are gone."""

    def __init__(
        self,
        protection: Protection,
        command: Sequence[str],
        working_folder: Path,
        *,
        ours: Iterable[str | Path] = (),
        replaced: Mapping[Path, bytes] | None = None,
        own_session: bool = False,
    ) -> None:
        """`ours` are the folders for the program's records. With `replaced`, the view has those files."""
        super().__init__()
        with contextlib.ExitStack() as made, needing_space():
            folder, links = (
                made.enter_context(contextlib.closing(HeldFolder("view", inside))).path.resolve()
                for inside in (None, SHORT_FOLDER if os.access(SHORT_FOLDER, os.W_OK) else None)
            )
            self.channel = os.memfd_create("npu_notebook")
            made.callback(os.close, self.channel)
            sources = {}
            for number, (path, data) in enumerate((replaced or {}).items()):
                sources[str(path)] = _kept(folder / f"{number}.ported", path, data)
            self._plan = Plan(
                mechanism=protection.mechanism,
                folder=str(folder),
                links=str(links),
                project=str(protection.project),
                working_folder=str(working_folder),
                zones=_zones(protection, working_folder, replaced) | {os.path.realpath(each): True for each in ours},
                command=list(command),
                parent=os.getpid(),
                own_session=own_session,
                replaced=sources,
            )
            send(self.channel, self._plan)
            self.push(made.pop_all())
        self._writable = protection.writable
        self._copy = self._plan.top if protection.mechanism in ("copy", "open copy") else ""

    @property
    def command(self) -> list[str]:
        """The keeper's. It must inherit `channel`."""
        packages = (importlib.util.find_spec(name) for name in ("npu_notebook", "psutil"))
        folders = [str(Path(spec.origin).parents[1]) for spec in packages if spec and spec.origin]
        return [sys.executable, "-I", "-S", "-c", _KEEPER.format(self.channel), *folders]

    @property
    def variables(self) -> dict[str, str]:
        real = [folder for folder, is_real in self._plan.zones.items() if is_real]
        return {
            TRIAL_VARIABLE: self._plan.mechanism,
            COPY_VARIABLE: self._copy,
            REAL_VARIABLE: os.pathsep.join(real),
            WRITABLE_VARIABLE: os.pathsep.join(self._writable),
        }

    def start(self, environment: Mapping[str, str], **streams: int) -> "subprocess.Popen[bytes]":
        keeper = subprocess.Popen(  # type: ignore[call-overload]
            self.command,
            env={**environment, **self.variables},
            pass_fds=[self.channel],
            start_new_session=True,
            preexec_fn=die_with_parent,
            **{"stdin": subprocess.DEVNULL, **streams},
        )
        self.callback(keeper.wait)
        self.callback(keeper.send_signal, END)
        return keeper

    def outcome(self) -> Outcome:
        """Once the keeper has ended."""
        message = receive(self.channel)
        outcome = Outcome() if "mechanism" in message else Outcome(**message)
        if outcome.disk_full and outcome.problem:
            raise disk_is_full()
        if outcome.problem and self._plan.command:
            raise BackendError(f"The program could not be started in a view of your files: {outcome.problem}.")
        return outcome

    def with_real_paths(self, text: str) -> str:
        return text.replace(self._copy, "") if self._copy else text


def _kept(draft: Path, path: Path, data: bytes) -> str:
    draft.write_bytes(data)
    if path.exists():
        shutil.copymode(path, draft)
    return str(draft)


def _zones(protection: Protection, working_folder: Path, replaced: Mapping[Path, bytes] | None) -> dict[str, bool]:
    project = str(protection.project)
    real = [*trials.SYSTEM_FOLDERS, *trials.caches(project, str(working_folder)), *protection.writable]
    with contextlib.suppress(OSError):
        real.append(os.path.realpath(cache_folder()))
    # A ported file must never be the real one.
    hiding = [
        folder
        for folder in real
        if is_below(folder, project) and any(file.is_relative_to(folder) for file in replaced or ())
    ]
    zones = {folder: True for folder in real if folder not in hiding and os.path.isdir(folder)}
    zones[project] = replaced is None and any(is_below(project, folder) for folder in protection.writable)
    return zones
