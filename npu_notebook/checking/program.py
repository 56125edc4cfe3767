"""What is checked: a script, a launcher, a module, a notebook or a kernel's cells, and the project around it."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npu_notebook.errors import InputError
from npu_notebook.launch.protection.trial import project_of
from npu_notebook.launch.supervise import is_launcher, launcher_command
from npu_notebook.places import Place
from npu_notebook.porting import code_cells
from npu_notebook.porting.files import documents, kernel
from npu_notebook.redaction import redact, secrets_among


@dataclass(frozen=True)
class Program:
    root: Path
    """The folder that is scanned."""
    folder: Path
    """The working folder."""
    args: tuple[str, ...]
    path: Path | None = None
    module: str | None = None
    cells: tuple[tuple[int, str], ...] | None = None
    """Each with its number. With no `path` they are a kernel's."""
    left_out: tuple[Place, ...] = ()
    """The kernel's cells that failed."""
    lacks_device_code: bool = False
    """Whether one of those has any."""
    was_interrupted: bool = False
    replaced: Mapping[Path, bytes] | None = None
    """Of a port: the files that it has in place of the user's."""

    @property
    def name(self) -> str:
        if self.module:
            return shlex.join(["-m", self.module, *self.args])
        return shlex.join([os.path.relpath(self.path, self.folder), *self.args]) if self.path else "the cells so far"

    def redacted(self, text: str) -> str:
        return redact(text, secrets_among(self.args))

    @property
    def is_launcher(self) -> bool:
        return self.path is not None and self.cells is None and is_launcher(self.path)

    def command(self, scratch: Path, nproc: int | None) -> list[str]:
        if self.is_launcher:
            return launcher_command([os.path.relpath(str(self.path), self.folder), *self.args])
        return [sys.executable, *self._for_python(scratch, nproc)]

    def _for_python(self, scratch: Path, nproc: int | None) -> list[str]:
        if self.cells is not None:
            (cells := scratch / "cells.json").write_text(json.dumps([text for _, text in self.cells]))
            notebook = self.path or self.folder / "cells.ipynb"
            return ["-m", "npu_notebook.launch.notebook", str(cells), str(notebook), *self.args]
        target = ["-m", self.module] if self.module else [str(self.path)]
        if nproc is None:
            return [*target, *self.args]
        # Port 0 lets the launcher choose a free one. `--` keeps it from reading the program's options as its own.
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={nproc}", f"--log-dir={scratch}", *meeting]
        return [*launcher, *target[:-1], "--", target[-1], *self.args]

    def place(self, place: Place) -> Place:
        """From a run, which counts the cells that it executes, to the place that a scan would name."""
        cell, file, line = place
        if cell is not None and self.cells and 0 < cell <= len(self.cells):
            return Place(self.cells[cell - 1][0], str(self.path or ""), line or None)
        is_file = file and not file.startswith("<")
        return Place(None, os.path.realpath(self.folder / file) if is_file else file, line or None)

    def lines_by_source(self, places: Iterable[Place]) -> dict[str | int, frozenset[int]]:
        """The other way: as a run knows them."""
        counts = {number: count for count, (number, _) in enumerate(self.cells or (), 1)}
        lines: dict[str | int, set[int]] = {}
        for cell, file, line in places:
            if line and (cell is None or (file == str(self.path or "") and cell in counts)):
                lines.setdefault(file if cell is None else counts[cell], set()).add(line)
        return {source: frozenset(numbers) for source, numbers in lines.items()}

    def as_shown(self, place: Place) -> Place:
        """A file of the project is named from the working folder."""
        is_inside = place.file and Path(place.file).is_relative_to(self.root)
        return place._replace(file=os.path.relpath(place.file, self.folder)) if is_inside else place

    def with_cells_of(self, path: Path) -> Program:
        code_cells(path)  # which refuses what is no Python notebook
        cells = [(cell.number or 0, cell.text) for cell in documents.read(path).cells if cell.text.strip()]
        return replace(self, cells=tuple(cells))


def find_program(
    path: str | os.PathLike[str] | None, module: str | None, args: Sequence[str], project: str | os.PathLike[str] | None
) -> Program:
    if isinstance(args, str):
        raise InputError("Give the program's arguments as a list, such as ['--epochs', '1'].")
    if path is not None and module:
        raise InputError("Give a path or a module, not both.")
    folder, file = Path.cwd().resolve(), None if path is None else Path(path).expanduser().resolve()
    if not (file or module):  # a cell may have changed the folder since, and will do so again
        folder = kernel.starting_folder()
    if file and not file.is_file():
        raise InputError(
            f"There is no file {path}. Give the script, the launcher or the notebook that starts the program."
        )
    program = Program(_root(folder, file, project), folder, tuple(map(str, args)), file, module)
    if file and file.suffix.lower() == ".ipynb":
        return program.with_cells_of(file)
    if file or module:
        return program
    run, outcomes = kernel.cells_run().cells, kernel.log().outcomes
    with_device = kernel.with_device_code(run)
    interrupted = [cell for cell in run if outcomes.get(cell.number or 0) == "interrupted"]
    left_out = [cell for cell in run if cell.failed or (cell in interrupted and cell not in with_device)]
    return replace(
        program,
        cells=tuple((cell.number or 0, cell.text) for cell in run if cell not in left_out),
        left_out=tuple(Place(cell.number) for cell in left_out),
        lacks_device_code=any(cell.failed and "npu_check" not in cell.text for cell in with_device),
        was_interrupted=any(cell in with_device for cell in interrupted),
    )


def _root(folder: Path, file: Path | None, project: str | os.PathLike[str] | None) -> Path:
    if project is not None:
        root = Path(project).expanduser().resolve()
        if not root.is_dir() or (file and not file.is_relative_to(root)):
            raise InputError(f"{project} is not a folder that holds the program. Give the project's top folder.")
        return root
    return project_of(folder, file)
