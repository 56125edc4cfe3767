"""What every JSON report starts with, and what every result can do."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

from npu_notebook import __version__
from npu_notebook.errors import InputError

VERSION = 1
AnyResult = TypeVar("AnyResult", bound="Result")


class Result(Protocol):
    """Plain data, which each process of a job makes for itself."""

    @classmethod
    def merged(cls: type[AnyResult], parts: Sequence[AnyResult]) -> AnyResult: ...

    @classmethod
    def from_json(cls: type[AnyResult], text: str | bytes) -> AnyResult: ...

    def to_json(self) -> str: ...


def to_json(kind: str, emulated: bool, **fields: Any) -> str:
    """One field a line, and one row a line, so that two reports can be compared with diff."""

    def written(value: Any) -> str:
        if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    fields = {"version": VERSION, "kind": kind, "npu_notebook": __version__, "emulated": emulated, **fields}
    return "{\n" + ",\n".join(f'"{name}": {written(value)}' for name, value in fields.items()) + "\n}\n"


@contextlib.contextmanager
def reading(kind: str, text: str | bytes, name: object = "This") -> Iterator[dict[str, Any]]:
    """Gives the fields. Whatever the block finds missing or wrong in them becomes an InputError."""
    try:
        fields = json.loads(text)
        if fields["version"] != VERSION:
            raise InputError(
                f"{name} is a version {fields['version']} report, and npu_notebook {__version__} reads version "
                f"{VERSION}. Open it with the npu_notebook that wrote it."
            )
        if fields.get("kind", kind) != kind:  # 0.1 wrote no kind
            raise ValueError(f"it is a {fields['kind']!s:.20} report")
        yield fields
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is not a {kind} report ({reason}). Save one as FILE.json.") from None
