"""Classes that stand in for those whose constructors cannot be patched in place."""

from collections.abc import Callable
from typing import Any


def proxy_class(original: type, real: type, construct: Callable[..., Any]) -> type:
    """A class named like `original` whose instances, for `isinstance` too, are those of `real`.

    Calling it calls `construct`. A user's subclass of it is an ordinary subclass of `real`.
    """
    meta: Any = type(real)

    def call(cls: type, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return construct(*args, **kwargs) if cls is proxy else meta.__call__(cls, *args, **kwargs)

    def is_instance(cls: type, value: Any) -> bool:
        return isinstance(value, real | original) if cls is proxy else meta.__instancecheck__(cls, value)

    def is_subclass(cls: type, other: type) -> bool:
        if cls is not proxy:
            return meta.__subclasscheck__(cls, other)
        # Not `issubclass`: an abstract class, as Stream is in torch 2.5, would ask each of its subclasses, and so this.
        return any(type.__subclasscheck__(each, other) for each in (real, original))

    # `type(x) == torch.Generator` holds, and the proxy finds the real class's entry in a table.
    def equals(cls: type, other: object) -> bool:
        return cls is other or (cls is proxy and other is real)

    def hashed(cls: type) -> int:
        return object.__hash__(real if cls.__bases__ == (real,) and "__wrapped__" in vars(cls) else cls)

    behaviour = {
        "__call__": call,
        "__instancecheck__": is_instance,
        "__subclasscheck__": is_subclass,
        "__eq__": equals,
        "__hash__": hashed,
    }
    body = {"__module__": original.__module__, "__doc__": original.__doc__, "__wrapped__": original}
    proxy: type = type("Proxy", (meta,), behaviour)(original.__name__, (real,), body)
    return proxy
