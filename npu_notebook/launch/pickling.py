"""Pickles a notebook's functions, classes and values for the ranks, and their values for the notebook."""

import contextlib
import importlib
import io
import os
import pickle
import sys
from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

_NAMESPACE = "<namespace>"


def send_names(code: Any, names: Iterable[str], namespace: Mapping[str, Any], file: IO[bytes]) -> dict[str, str]:
    """Write the code, and the values of these names. Returns those that cannot be pickled, with the reason."""
    values = {name: namespace[name] for name in names if name in namespace}
    start = file.tell()
    if not _why_not((code, values), namespace, file):
        return {}
    with open(os.devnull, "wb") as nowhere:
        left_out = {name: why for name, value in values.items() if (why := _why_not(value, namespace, nowhere))}
    file.seek(start)
    file.truncate()
    _ToRanks(file, namespace).send((code, {name: value for name, value in values.items() if name not in left_out}))
    return left_out


def receive_names(file: IO[bytes], namespace: dict[str, Any]) -> Any:
    """Fill a rank's namespace, which also becomes the globals of the notebook's functions. Returns the code."""
    code, values = _Unpickler(file, namespace).load()
    namespace.update(values)
    for submodule in pickle.load(file):
        with contextlib.suppress(ImportError):  # one that the notebook made by hand: using it will say so
            importlib.import_module(submodule)
    return code


def definitions(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The classes and functions among a rank's names."""
    return {name: value for name, value in namespace.items() if isinstance(value, type | FunctionType)}


def send_value(value: Any, from_notebook: Mapping[str, Any]) -> bytes:
    file = io.BytesIO()
    _ToNotebook(file, from_notebook).dump(value)
    return file.getvalue()


def receive_value(data: bytes, namespace: dict[str, Any]) -> Any:
    return _Unpickler(io.BytesIO(data), namespace).load()


def _why_not(value: Any, namespace: Mapping[str, Any], file: IO[bytes]) -> str:
    try:
        _ToRanks(file, namespace).send(value)
    except OSError:  # the disk, not the value
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""


def _is_on_npu(value: Any) -> bool:
    """Parameters and other subclasses are pickled through the plain tensors inside them."""
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None) and value.device.type == "npu"


def _on_this_ranks_device(tensor: Any, requires_grad: bool) -> Any:
    return tensor.to(f"npu:{os.environ['LOCAL_RANK']}").requires_grad_(requires_grad)


def _as_it_is(value: Any) -> Any:
    return value


def _code_in_file(fields: tuple[Any, ...], filename: str) -> CodeType:
    return CodeType(*fields).replace(co_filename=filename)


class _ToRanks(cloudpickle.CloudPickler):
    def __init__(self, file: IO[bytes], namespace: Mapping[str, Any]) -> None:
        super().__init__(file)
        # cloudpickle gives the functions of one module this dictionary as their globals.
        self._globals: dict[str, Any] = {"__name__": "__main__"}
        self.globals_ref[id(namespace)] = self._globals
        self._file = file
        self._modules: set[str] = set()
        self._words: set[str] = set()

    def send(self, value: Any) -> None:
        """The value, and then the loaded submodules that its code may reach through the modules in it."""
        self.dump(value)
        pickle.dump([name for name in sorted(sys.modules.copy()) if self._is_reached(name)], self._file)

    def _is_reached(self, module: str) -> bool:
        parent, _, name = module.rpartition(".")
        return name in self._words and bool(parent) and (parent in self._modules or self._is_reached(parent))

    def persistent_id(self, value: Any) -> str | None:
        return _NAMESPACE if value is self._globals else None

    def reducer_override(self, value: Any) -> Any:
        if _is_on_npu(value):
            return _on_this_ranks_device, (value.detach().cpu(), value.requires_grad)
        if isinstance(value, CodeType):  # cloudpickle drops the file name, by which a cell is known
            self._words.update(value.co_names)
            return _code_in_file, (self.dispatch_table[CodeType](value)[1], value.co_filename)
        if isinstance(value, ModuleType):
            self._modules.add(value.__name__)
        return super().reducer_override(value)


class _ToNotebook(cloudpickle.CloudPickler):
    """The notebook's own classes go back by name: sent whole, they would overwrite the originals' methods."""

    def __init__(self, file: IO[bytes], from_notebook: Mapping[str, Any]) -> None:
        super().__init__(file)
        self._names = {id(value): name for name, value in from_notebook.items()}

    def persistent_id(self, value: Any) -> str | None:
        return self._names.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if _is_on_npu(value):
            return _as_it_is, (value.detach().cpu(),)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], namespace: dict[str, Any]) -> None:
        super().__init__(file)
        self._namespace = namespace

    def persistent_load(self, name: str) -> Any:
        return self._namespace if name == _NAMESPACE else self._namespace[name]
