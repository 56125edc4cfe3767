"""Makes a wrapper pass for the function that it replaces: in a class, in a table, in a pickle and in `help`."""

import contextlib
import ctypes
import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

Function = Callable[..., Any]

as_method: Callable[[Function], Any] = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
    ("PyInstanceMethod_New", ctypes.pythonapi)
)
"""Any callable as a method. It binds in C, at a third of the cost of a `__get__` in Python."""
_METHOD = type(as_method(len))


def without_binding(value: Any) -> Any:
    """The stand-in that `as_method` was given. Any other value comes back as it is."""
    return value.__func__ if type(value) is _METHOD and isinstance(value.__func__, BuiltinStandIn) else value


class BuiltinStandIn:
    """For a function that is written in C.

    It equals the original, because torch hands `__torch_function__` the original of a function but the stand-in of
    a method, and a table may have been made at any time.
    """

    __slots__ = ("__call__", "__dict__", "__weakref__", "_original", "_path")

    def __init__(self, wrapper: Function, original: Function, path: str) -> None:
        self.__call__ = wrapper  # a slot, so that a call runs no Python code but the wrapper's
        self._original, self._path = original, path
        self.__wrapped__, self.__doc__ = original, original.__doc__
        self.__module__ = getattr(original, "__module__", None)  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        # Dynamo takes a tensor's method to be overridden unless it equals what the class's dictionary holds.
        return other is self._original or without_binding(other) is self

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> tuple[Any, ...]:
        """By its public name, so that it loads in any process, as whatever has that name there."""
        return pkgutil.resolve_name, (self._path,)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


class _BindingStandIn(BuiltinStandIn):
    __slots__ = ()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def like(original: Function, wrapper: Function, owner: Any, name: str) -> Function:
    """What to put at `owner.name`, so that `wrapper` runs in the original's place."""
    module, qualname = (
        (owner.__module__, f"{owner.__qualname__}.{name}") if isinstance(owner, type) else (owner.__name__, name)
    )
    if not inspect.isfunction(inspect.unwrap(original)):
        kind = _BindingStandIn if hasattr(type(original), "__get__") else BuiltinStandIn
        return kind(wrapper, original, f"{module}:{qualname}")
    functools.update_wrapper(wrapper, original)
    for extra in ("cache_clear", "cache_info"):  # of a function under `functools.cache`
        if hasattr(original, extra):
            setattr(wrapper, extra, getattr(original, extra))
    wrapper.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]  # what TorchScript compiles
    if name == "__init__":  # gin and its like use `getfullargspec`, which does not follow `__wrapped__`
        wrapper.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    return wrapper


def keep_picklable(stand_in: Any, owner: Any, name: str) -> None:
    """A function or class is pickled by its own name. Where that still leads to the original, it takes this one."""
    if isinstance(stand_in, BuiltinStandIn):
        return
    with contextlib.suppress(KeyError, AttributeError):
        names = map(sys.intern, stand_in.__qualname__.split("."))  # or Python's attribute cache keeps each copy
        found = functools.reduce(getattr, names, sys.modules[stand_in.__module__])
        if getattr(found, "__func__", found) is stand_in:
            return
    in_class = isinstance(owner, type)
    stand_in.__module__ = owner.__module__ if in_class else owner.__name__
    stand_in.__qualname__ = f"{owner.__qualname__}.{name}" if in_class else name


class PropertyStandIn(property):
    """Read from its class, it gives the original, which is what torch then hands to `__torch_function__`."""

    def __init__(self, get: Function, original: Any) -> None:
        super().__init__(get)
        self._get, self._original, self.__doc__ = get, original, original.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._original if instance is None else self._get(instance)

    def __eq__(self, other: object) -> bool:  # for dynamo, as with a method
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)
