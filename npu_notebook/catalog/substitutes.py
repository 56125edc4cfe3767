"""What the substitutes provide. It is read from their files' `__all__`, so that asking imports no torch."""

import ast
import functools
from pathlib import Path

from npu_notebook.catalog.packages import CUDA_ONLY

FOLDER = Path(__file__).parents[1] / "substitutes"
SUBSTITUTED = tuple(name for name, package in CUDA_ONLY.items() if package.substitute)


@functools.cache
def names_in(module: str) -> tuple[str, ...] | None:
    """What a module such as `xformers.ops` provides, submodules included. None if there is no substitute for it."""
    parent, _, last = module.rpartition(".")
    if last not in ((names_in(parent) or ()) if parent else SUBSTITUTED):
        return None
    place = FOLDER.joinpath(*module.split("."))
    file = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    if not file.exists():
        return None
    assignments = (node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.Assign))
    return next(
        tuple(ast.literal_eval(each.value)) for each in assignments if ast.unparse(each.targets[0]) == "__all__"
    )


def provides(dotted: str) -> bool:
    """Whether a name such as `xformers.ops.unbind` exists. Attributes of a function or a class are not checked."""
    module, *rest = dotted.split(".")
    for part in rest:
        if (names := names_in(module)) is None:
            break
        if part not in names:
            return False
        module = f"{module}.{part}"
    return dotted.partition(".")[0] in SUBSTITUTED


def files_for(package: str) -> list[Path]:
    """The files that a copy of this substitute needs, relative to `FOLDER`. The copy's folder may have any name."""
    patterns = ("__init__.py", "_core/*.py", f"{package}.py", f"{package}/**/*.py")
    return sorted(path.relative_to(FOLDER) for pattern in patterns for path in FOLDER.glob(pattern))
