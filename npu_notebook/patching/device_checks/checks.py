"""What rewritten checks call. Each decides by the values, and is plain Python for all but devices."""

import operator
import re
import sys
from collections.abc import Callable
from typing import Any

from npu_notebook.patching.device_checks.names import (
    CONTAINERS,
    MAX_ITEMS,
    Mode,
    as_cuda,
    as_npu,
    may_be_name,
    name_of,
    named,
)
from npu_notebook.patching.device_checks.signs import OUT_OF_MEMORY
from npu_notebook.patching.device_checks.twins import prepare_method, prepare_setters
from npu_notebook.patching.device_checks.values import may_hold_device

_SEARCHABLE: tuple[type, ...] = (*CONTAINERS, dict, type({}.keys()), type({}.values()))


def equal(left: Any, right: Any) -> Any:
    __tracebackhide__ = True
    plain = left == right
    return _equal_as_cuda("==", left, right) if plain is False else plain


def differs(left: Any, right: Any) -> Any:
    __tracebackhide__ = True
    plain = left != right
    return not _equal_as_cuda("!=", left, right) if plain is True else plain


def within(item: Any, container: Any) -> bool:
    __tracebackhide__ = True
    _prepare(container, "__contains__", item)
    if item in container:
        return True
    if type(item) is str and type(container) is str:
        return _holds_as_cuda("in", operator.contains, container, item) or _is_out_of_memory(item, container)
    if (type(item) is not str and type(item) is not Mode.device) or type(container) not in _SEARCHABLE:
        return False
    if (cuda := as_cuda(item)) is not item:
        return cuda in container and _report("in", cuda, item)
    if (npu := as_npu(item)) is None or npu not in container:
        return False
    # Of the strings with this text, only the one that was read off a device counts.
    counts = type(npu) is not str or Mode.tracing() or any(each is npu for each in container)
    return counts and _report("in", item, npu)


class Link:
    """One operand of a chain such as `a == b == c`, which Python then evaluates in its own order."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> Any:
        return equal(self.value, other.value)

    def __ne__(self, other: Any) -> Any:
        return differs(self.value, other.value)


def type_of(owner: Any) -> Any:
    """`owner.type`"""
    __tracebackhide__ = True
    return name_of(owner, owner.type) if type(owner) is Mode.device else owner.type


def text(convert: Callable[[Any], Any], value: Any) -> Any:
    """`str(value)` or `repr(value)`, with whatever that name means where it was written."""
    __tracebackhide__ = True
    result = convert(value)
    return name_of(value, result) if type(value) is Mode.device and convert in (str, repr) else result


def built(value: Any) -> Any:
    """A text that was put together from a device's name, such as `f"{device.type}:0"`."""
    if type(value) is not str or Mode.device_type not in value:
        return value
    cuda = re.sub(f"(?<![A-Za-z]){Mode.device_type}", "cuda", value)  # not the one in "input"
    return value if cuda == value else named(value, cuda)


def spelled(value: Any) -> Any:
    """An operand of a check that names CUDA, as CUDA spells it."""
    cuda = _respelled(value)
    if cuda is not value:
        _report("text", cuda, value)
    return cuda


def startswith(name: Any, prefix: Any) -> Any:
    __tracebackhide__ = True
    plain = name.startswith(prefix)
    return _holds_as_cuda("startswith", _starts, name, prefix) if plain is False and type(name) is str else plain


def first_part(name: Any, method: str, *arguments: Any) -> Any:
    """`name.split(":")` and its like, whose first part is still a device's name."""
    __tracebackhide__ = True
    parts = getattr(name, method)(*arguments)
    if type(name) is str and as_cuda(name) is not name:
        return type(parts)([named(parts[0], getattr(as_cuda(name), method)(*arguments)[0]), *parts[1:]])
    return parts


def attribute(get: Callable[..., Any], owner: Any, *arguments: Any) -> Any:
    """`getattr(owner, "type", None)`, with whatever `getattr` means where it was written."""
    __tracebackhide__ = True
    return type_of(owner) if type(owner) is Mode.device and get is getattr else get(owner, *arguments)


def item(table: Any, key: Any) -> Any:
    """`table[key]`, so that a key which `in` found can also be looked up."""
    __tracebackhide__ = True
    _prepare(table, "__getitem__", key)
    return table[_key_in(table, key)]


def get(table: Any, key: Any, *default: Any) -> Any:
    __tracebackhide__ = True
    _prepare(table, "get", key)
    return table.get(_key_in(table, key), *default)


def handed(*arguments: Any) -> bool:
    """Opens a twin, whose caller may only have guessed that it hands over a device."""
    return Mode.tracing() or may_hold_device(arguments)


def receiver(owner: Any, attribute: str | None) -> Any:
    """The object to which a device is about to be assigned, as this attribute or as an item."""
    if not Mode.tracing():
        prepare_setters(type(owner), attribute)
    return owner


def subject(value: Any, literals: tuple[str, ...]) -> Any:
    """The subject of a `match` whose patterns hold these strings, as CUDA spells it unless they name the NPU."""
    if type(value) is tuple:
        return tuple(subject(part, literals) for part in value)
    cuda = as_cuda(value)
    if cuda is value or (value if type(value) is str else value.type) in literals:
        return value
    _report("match", cuda, value)
    return cuda


def imports(package: str) -> None:
    """Precedes an import of a CUDA-only package, which no import hook sees if it is already loaded."""
    if Mode.device is not None and package in sys.modules:
        Mode.imported(package)


def _prepare(owner: Any, method: str, argument: Any) -> None:
    """The owner may be of the user's own class, whose method then makes the check."""
    if type(owner) not in _SEARCHABLE and as_cuda(argument) is not argument and not Mode.tracing():
        prepare_method(owner, method)


def _equal_as_cuda(check: str, left: Any, right: Any) -> bool:
    """For two values that Python found to differ."""
    kind = type(left)
    if kind is not type(right):  # a member of a StrEnum is a string too
        are_texts = issubclass(kind, str) and issubclass(type(right), str)
        return are_texts and _holds_as_cuda(check, operator.eq, left, right)
    if kind is str and not (Mode.tracing() or may_be_name(left) or may_be_name(right)):
        return False
    if kind is Mode.device and Mode.device_type == "cpu":  # where every CUDA device is the one CPU
        return {left.type, right.type} == {"cpu", "cuda"} and _report(check, "cuda", "cpu")
    if kind is str or kind is Mode.device or (kind in CONTAINERS and 0 < len(left) <= MAX_ITEMS):
        return _holds_as_cuda(check, operator.eq, left, right)
    return False


def _holds_as_cuda(check: str, test: Callable[[Any, Any], Any], left: Any, right: Any) -> bool:
    cuda_left, cuda_right = _respelled(left), _respelled(right)
    if (cuda_left is left and cuda_right is right) or test(cuda_left, cuda_right) is not True:
        return False
    return _report(check, cuda_right, right) if cuda_left is left else _report(check, cuda_left, left)


def _respelled(value: Any) -> Any:
    """`as_cuda`, also inside a small container. One that holds no NPU is not copied."""
    if type(value) not in CONTAINERS:
        return as_cuda(value)
    for each in value if len(value) <= MAX_ITEMS else ():
        if (type(each) is str or type(each) is Mode.device) and as_cuda(each) is not each:
            return type(value)([as_cuda(each) for each in value])
    return value


def _starts(name: str, prefix: Any) -> bool:
    return name.startswith(prefix)


def _is_out_of_memory(cuda_words: str, message: str) -> bool:
    if Mode.device is None or cuda_words[: len(OUT_OF_MEMORY)].lower() != OUT_OF_MEMORY:
        return False
    npu_words = ("NPU" if cuda_words[0] == "C" else "npu") + cuda_words[len("cuda") :]
    return npu_words in message and _report("in", cuda_words, npu_words)


def _key_in(table: Any, key: Any) -> Any:
    if type(table) is dict and (type(key) is str or type(key) is Mode.device) and key not in table:
        cuda = as_cuda(key)
        if cuda in table:
            _report("[]", cuda, key)
            return cuda
    return key


def _report(check: str, cuda: Any, actual: Any) -> bool:
    """Record a check that holds only as CUDA spells the device. Returns True, the check's result."""
    if not Mode.tracing():
        Mode.report(check, cuda, actual)
    return True
