"""Under `--steps`: ends the loops that train, and cuts later evaluations short, so that the rest runs too."""

import builtins
import dis
import functools
import inspect
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from npu_notebook.calllog.sites import user_frame
from npu_notebook.catalog.trainers import ENDINGS
from npu_notebook.records.orders import orders

FLAG = "__npu_leaving__"
"""In `builtins`. Until it is set, a loop calls no probe."""
BATCHES, ROUNDS = 3, 16
"""After training, a DataLoader gives this many batches, and another loop may call one model this often."""


class Loop(NamedTuple):
    first: int
    last: int
    counts_rounds: bool
    """As a loop over epochs does. Another, such as one over "train" and "validate", has more to show."""


class _Models(threading.local):
    calls = last = 0


class Progress:
    is_training = True
    """False from the end of a training until the next backward pass. Only then is an evaluation cut short."""
    has_cut = False


_models = _Models()
known: dict[str, set[Loop]] = {}
_leaving: set[tuple[int, int]] = set()
"""Each is a frame's id, and a loop's first line."""
_rounds: dict[tuple[int, int], tuple[int, int, int]] = {}
"""How often a loop has called the same model, which that is, and the count of all calls then."""


def end_training(every_loop: bool) -> None:
    """From a step. Each loop finishes its round, as if it had no more items."""
    _watch_evaluations()
    _rounds.clear()
    Progress.is_training = False
    is_innermost = True
    for frame in _stack(sys._getframe(1)):
        around = [loop for loop in known.get(frame.f_code.co_filename, ()) if _is_in(frame, loop)]
        for loop in sorted(around, reverse=True):
            if is_innermost or every_loop or loop.counts_rounds:
                _leaving.add((id(frame), loop.first))
            is_innermost = False
        if (owner := _owner(frame)) is not None:
            for kind in type(owner).__mro__:
                if end := ENDINGS.get((kind.__module__.partition(".")[0], kind.__name__)):
                    end(owner)
                    is_innermost = False


def is_leaving() -> bool:
    """Whether a loop around this call has been told to end, and has not yet finished its round."""
    frames = {id(frame) for frame in _stack(sys._getframe(1))}
    return any(frame in frames for frame, _ in _leaving)


def enters(line: int) -> None:
    key = id(sys._getframe(1)), line
    _leaving.discard(key)
    _rounds.pop(key, None)


def leaves(line: int) -> bool:
    key = id(frame := sys._getframe(1)), line
    if key in _leaving:
        _leaving.remove(key)
        return True
    count, model, calls = _rounds.get(key) or _rounds.setdefault(key, (0, 0, _models.calls))
    if calls == _models.calls:
        return False
    _rounds[key] = count + 1 if model == _models.last else 1, _models.last, _models.calls
    if _rounds[key][0] != ROUNDS or frame.f_code.co_flags & inspect.CO_GENERATOR:
        return False
    module = sys.modules["torch"].nn.Module
    return not any(isinstance(_owner(each), module) for each in _stack(frame)) and _cuts()


def _cuts() -> bool:
    cuts = not Progress.is_training and (given := orders()) is not None and given.cuts_evaluations
    Progress.has_cut |= cuts
    return cuts


@functools.cache
def _watch_evaluations() -> None:
    import torch

    from npu_notebook.diagnostics.jobs.training import around_modules

    def note_a_call(module: Any, inputs: Any) -> None:
        _models.calls, _models.last = _models.calls + 1, id(module)

    batches = torch.utils.data.dataloader._BaseDataLoaderIter
    usual = batches.__next__

    def __next__(self: Any) -> Any:
        __tracebackhide__ = True
        if self._num_yielded >= BATCHES and _expects_an_end(sys._getframe(1)) and _cuts():
            raise StopIteration
        return usual(self)

    batches.__next__ = __next__  # type: ignore[method-assign]
    around_modules(note_a_call)
    setattr(builtins, FLAG, True)


def _expects_an_end(caller: FrameType) -> bool:
    """The user's own `next(batches)` may not."""
    return user_frame(caller) is not caller or dis.opname[caller.f_code.co_code[caller.f_lasti]] == "FOR_ITER"


def _is_in(frame: FrameType, loop: Loop) -> bool:
    code = frame.f_code
    is_its_own = code.co_name == "<module>" or (code.co_firstlineno < loop.first and code.co_name[0] != "<")
    return is_its_own and loop.first <= frame.f_lineno <= loop.last


def _owner(frame: FrameType) -> Any:
    return frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
