"""Runs a twin of a helper that is handed a device: the same function, rewritten for the arguments that hold one."""

import functools
import weakref
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from npu_notebook.calllog.sites import is_native, is_user_file
from npu_notebook.patching.device_checks.names import Mode
from npu_notebook.patching.device_checks.passed_devices import CALLEE, Argument, Places, arguments_at, seeds_of
from npu_notebook.patching.device_checks.recompiling import twin_code
from npu_notebook.patching.device_checks.signs import is_device_name
from npu_notebook.patching.device_checks.values import (
    Level,
    closure_seeds,
    global_seeds,
    level_of,
    own_attributes,
    seeds_in,
)

_MAX_WRAPPERS = 8
_is_user_file = functools.cache(is_user_file)
_could_matter: dict[tuple[int, Places], tuple[bool, CodeType]] = {}
"""For a function's code and a call site, whether any values would need a twin. Holding the code keeps its id."""
_setters_seen: dict[tuple[int, str | None], type] = {}
_replaced: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, frozenset[tuple[str, Level]], CodeType]]
_replaced = weakref.WeakKeyDictionary()
"""For a function that has its twin's code until `off`: its own code, the seeds so far, and the twin's code."""


def pick(callee: Any, places: Places, *variables: Any) -> Any:
    """What to call in place of `callee`. The call itself stays in the user's code, with its own arguments."""
    if Mode.tracing():
        name = _publish_twin(callee, places) if isinstance(callee, FunctionType) else ""
        return getattr(_traced, name) if name else callee
    if type(callee) is FunctionType and not _could_matter.get((id(callee.__code__), places), (True,))[0]:
        return callee
    if type(callee) is BuiltinFunctionType and not any(map(callable, variables)):  # such as a list's `append`
        return callee
    return _for_call(callee, places, variables, 0) if Mode.device is not None else callee


def prepare_method(owner: Any, name: str) -> None:
    """Python is about to call this method, such as `__contains__`, with an NPU as its argument."""
    _replace_code(_method(type(owner), name), [Argument(1, Level.SURE)])


def prepare_setters(owner: type, attribute: str | None) -> None:
    """Python is about to hand a device to whichever of the class's methods sets this attribute, or an item."""
    if (id(owner), attribute) in _setters_seen:
        return
    _setters_seen[id(owner), attribute] = owner
    _replace_code(_method(owner, "__setattr__" if attribute else "__setitem__"), [Argument(2, Level.SURE)])
    descriptor = _method(owner, attribute or "")
    if type(descriptor) is property:
        _replace_code(descriptor.fset, [Argument(1, Level.SURE)])
    else:
        _replace_code(_method(type(descriptor), "__set__"), [Argument(2, Level.SURE)])


def prepare_call(callee: Any, keywords: Mapping[str, Any]) -> None:
    """A library is about to make this call, as pytest does with the values of fixtures."""
    arguments = [Argument(name, level_of(value) or Level.CARRIES, value) for name, value in keywords.items()]
    _replace_code(callee.__func__ if type(callee) is MethodType else callee, arguments)


def own_code(code: CodeType) -> CodeType:
    """The code that this has replaced, or else this code."""
    return next((own for own, _, twin in list(_replaced.values()) if twin is code), code)


def restore_replaced_code() -> None:
    for function, (own, _, twin) in list(_replaced.items()):
        if function.__code__ is twin:
            function.__code__ = own
    _replaced.clear()
    _could_matter.clear()
    _setters_seen.clear()


def _for_call(callee: Any, places: Places, variables: tuple[Any, ...], shift: int) -> Any:
    """`shift` counts the positional arguments that come before those of the call site."""
    kind = type(callee)
    if kind is MethodType and _is_users(callee.__func__):
        twin = _twin(callee.__func__, places, variables, shift + 1, callee.__self__)
        return callee if twin is callee.__func__ else MethodType(twin, callee.__self__)
    if _is_users(callee):
        return _twin(callee, places, variables, shift)
    arguments = list(arguments_at(places, variables, shift))
    if any(each.level >= Level.MAYBE for each in arguments):
        _prepare_indirect_call(callee, arguments)
    return callee


def _is_users(value: Any) -> bool:
    if type(value) is not FunctionType or not _is_user_file(value.__code__.co_filename):
        return False
    return not is_native(str(value.__globals__.get("__name__")).partition(".")[0])


def _twin(
    function: FunctionType, places: Places, variables: tuple[Any, ...], shift: int, receiver: Any = None
) -> FunctionType:
    code, seeds_so_far = _own_code_and_seeds(function)
    seeds = set(seeds_of(code, arguments_at(places, variables, shift)))
    if places[0][0] == CALLEE:
        seeds.update(global_seeds(function), closure_seeds(function))
        seeds.update(seeds_in(code.co_varnames[0], receiver) if code.co_argcount else ())
    elif not shift and (id(function.__code__), places) not in _could_matter:
        at_worst = frozenset(seeds_of(code, (Argument(place, Level.SURE) for place, level, _ in places if level)))
        _could_matter[id(function.__code__), places] = bool(at_worst and twin_code(code, at_worst)), function.__code__
    if not seeds or (rewritten := twin_code(code, seeds_so_far | seeds)) is None:
        return function
    twin = FunctionType(rewritten, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin


def _prepare_indirect_call(callee: Any, arguments: list[Argument]) -> None:
    """Other code will make the call, and it knows only the function itself. So that gets the twin's code."""
    anywhere = [Argument("*", Level.MAYBE)]
    for each in arguments:  # a callback, as for `map` or a thread pool
        _replace_code(each.value.__func__ if type(each.value) is MethodType else each.value, anywhere)
    after_self = [each.shifted(1) for each in arguments]
    if type(callee) is functools.partial:
        _prepare_indirect_call(callee.func, [each.shifted(len(callee.args)) for each in arguments])
    elif type(callee) is MethodType:
        _replace_code(callee.__func__, after_self)
        owner: Any = callee.__self__
        if issubclass(type(owner), type):  # `apply` of an autograd function
            _replace_code(_method(owner, "forward"), after_self)
    elif issubclass(type(callee), type):
        _replace_code(_method(callee, "__init__"), after_self)
        if any(each.level >= Level.MAYBE and not is_device_name(str(each.place)) for each in arguments):
            for name in ("__post_init__", "__eq__"):
                _replace_code(_method(callee, name), anywhere)
    else:
        _replace_code(callee, arguments)
        for name in ("__call__", "forward"):
            _replace_code(_method(type(callee), name), after_self)


def _replace_code(decorated: Any, arguments: list[Argument]) -> None:
    for function in _users_function_behind(decorated):
        own, seeds = _own_code_and_seeds(function)
        seeds |= frozenset(seeds_of(own, arguments))
        if seeds and (code := twin_code(own, seeds)):
            _replaced[function] = own, seeds, code
            function.__code__ = code


def _own_code_and_seeds(function: FunctionType) -> tuple[CodeType, frozenset[tuple[str, Level]]]:
    replaced = _replaced.get(function)
    if replaced is None or function.__code__ is not replaced[2]:  # autoreload may have given it new code
        return function.__code__, frozenset()
    return replaced[:2]


def _users_function_behind(value: Any) -> Iterator[FunctionType]:
    for _ in range(_MAX_WRAPPERS):
        if _is_users(value):
            yield value
            return
        value = value.__func__ if type(value) is staticmethod else own_attributes(value).get("__wrapped__")
        if value is None:
            return


def _method(owner: type, name: str) -> Any:
    return next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), None)


_traced = SimpleNamespace()
"""Dynamo takes only a constant from code that it does not trace, so it gets a twin by its name here."""


def _publish_twin(function: FunctionType, places: Places) -> str:
    """The traced values cannot be looked at, so each argument that may be a device counts as one."""
    assumed = tuple((place, level, None) for place, level, _ in places)
    if not _is_users(function) or (twin := _twin(function, assumed, (), 0)) is function:
        return ""
    name = f"twin_{id(function)}_{id(twin.__code__)}"
    setattr(_traced, name, twin)
    return name


_publish_twin._dynamo_marked_constant = True  # type: ignore[attr-defined]  # run it, do not trace it
